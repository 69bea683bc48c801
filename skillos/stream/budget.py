"""The budget of tokens, past which no episode starts."""

import asyncio
from dataclasses import dataclass, field

from skillos.agents import Context, Episode, Executor
from skillos.envs import Task
from skillos.errors import Stopped
from skillos.llm import Usage
from skillos.llm.usage import tokens


@dataclass
class Budget:
    key: str
    """The setting that gave the limit."""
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
            raise Stopped(f"{tokens(self.meter):,} tokens are spent; raise {self.key}={self.limit}")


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
