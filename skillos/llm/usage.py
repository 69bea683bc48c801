"""Tokens per role, counted for whichever piece of work asked for them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from skillos.llm.base import Message, Model, Reply, Request, Scores, Target, Usage, score

_meters: ContextVar[tuple[dict[str, Usage], ...]] = ContextVar("meters", default=())


@contextmanager
def metering(meter: dict[str, Usage] | None = None) -> Iterator[dict[str, Usage]]:
    """Add to `meter` every model call in this block and in the tasks that it starts. Meters nest."""
    meter = {} if meter is None else meter
    token = _meters.set((*_meters.get(), meter))
    try:
        yield meter
    finally:
        _meters.reset(token)


def charge(role: str, usage: Usage) -> None:
    for meter in _meters.get():
        meter[role] = meter.get(role, Usage()) + usage


@dataclass
class Metered:
    model: Model
    role: str

    async def generate(self, request: Request) -> Reply:
        return self._counted(await self.model.generate(request))

    async def choose(self, request: Request, lead_in: str, options: Sequence[str]) -> Reply:
        return self._counted(await self.model.choose(request, lead_in, options))

    async def score(self, targets: Sequence[Target]) -> Scores:
        scores = await score(self.model, targets)
        charge(self.role, scores.usage)
        return scores

    def count(self, text: str | Sequence[Message]) -> int:
        return self.model.count(text)

    async def close(self) -> None:
        await self.model.close()

    def _counted(self, reply: Reply) -> Reply:
        charge(self.role, reply.usage)
        return reply
