"""What stops an evaluation before it records something false or spends too much."""

import asyncio
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from skillos.agents import Context, Episode, Executor
from skillos.envs import Task
from skillos.errors import Fault, Stopped
from skillos.evaluate.figures import tokens
from skillos.llm import Message, Model, Reply, Request, Scores, Target, Usage
from skillos.llm.base import score

T = TypeVar("T")
PROBE = Request([{"role": "user", "content": "Answer with the one word: yes"}])


@dataclass
class Probed:
    """Tells an outage from a fault of one task: after a fault, can the model answer anything at all?"""

    model: Model

    async def generate(self, request: Request) -> Reply:
        return await self._watched(self.model.generate(request))

    async def choose(self, request: Request, lead_in: str, options: Sequence[str]) -> Reply:
        return await self._watched(self.model.choose(request, lead_in, options))

    async def score(self, targets: Sequence[Target]) -> Scores:
        return await self._watched(score(self.model, targets))

    def count(self, text: str | Sequence[Message]) -> int:
        return self.model.count(text)

    async def close(self) -> None:
        await self.model.close()

    async def _watched(self, reply: Awaitable[T]) -> T:
        try:
            return await reply
        except Fault:
            try:
                await self.model.generate(PROBE)
            except Fault as outage:
                raise Stopped(f"a model is down: {outage}") from None
            raise


@dataclass
class Budget:
    limit: int | None
    meter: dict[str, Usage] = field(default_factory=dict)
    playing: int = 0
    ended: asyncio.Event = field(default_factory=asyncio.Event)

    async def check(self) -> None:
        """Past the limit, let the episodes under way end, since they are already half paid for. Then stop."""
        if self.limit and tokens(self.meter) >= self.limit:
            while self.playing:
                self.ended.clear()
                await self.ended.wait()
            raise Stopped(f"{tokens(self.meter):,} tokens are spent; raise eval.token_budget={self.limit}")


@dataclass
class Budgeted:
    executor: Executor
    budget: Budget

    async def run(self, task: Task, context: Context, seed: int) -> Episode:
        await self.budget.check()
        self.budget.playing += 1
        try:
            return await self.executor.run(task, context, seed)
        finally:
            self.budget.playing -= 1
            self.budget.ended.set()
