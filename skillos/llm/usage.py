"""Tokens per role, and what each role was asked, kept for whichever piece of work did the asking."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from skillos.llm.base import Message, Model, Reply, Request, Scores, Target, Usage, score


@dataclass(frozen=True)
class Exchange:
    """One prompt, and the whole reply to it."""

    role: str
    messages: Sequence[Message]
    reply: str


_meters: ContextVar[tuple[dict[str, Usage], ...]] = ContextVar("meters", default=())
_exchanges: ContextVar[list[Exchange] | None] = ContextVar("exchanges", default=None)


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


def tokens(meter: Mapping[str, Usage]) -> int:
    return sum(used.prompt_tokens + used.reply_tokens for used in meter.values())


@contextmanager
def recording(exchanges: list[Exchange] | None) -> Iterator[None]:
    """Add to `exchanges` what is asked in this block. With None, nothing is kept."""
    token = _exchanges.set(exchanges)
    try:
        yield
    finally:
        _exchanges.reset(token)


def note(role: str, request: Request, reply: Reply) -> None:
    """The executor's prompts are left out, since they follow from its episode."""
    exchanges = _exchanges.get()
    if exchanges is not None and role != "executor":
        exchanges.append(Exchange(role, list(request.messages), reply.text))


@dataclass
class Metered:
    model: Model
    role: str

    async def generate(self, request: Request) -> Reply:
        reply = await self.model.generate(request)
        note(self.role, request, reply)
        return self._counted(reply)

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
