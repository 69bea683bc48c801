"""Gather whatever requests are waiting, and run them together off the event loop."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

BATCH_TOKENS = 131_072
"""Rows times the longest row, which bounds the memory of the attention cache."""
QUIET_TURNS = 20


class Work(Protocol):
    """A kind of request. Equal kinds can share a batch."""

    @property
    def max_batch(self) -> int: ...

    @property
    def quick(self) -> bool: ...

    def run(self, items: list[Any], wanted: Callable[[], bool]) -> list[Any]: ...


@dataclass
class Waiting:
    work: Work
    item: Any
    tokens: int
    result: asyncio.Future[Any] = field(default_factory=asyncio.Future)


class Batcher:
    """One batch at a time for all the models of a process, so that what shares a batch is repeatable."""

    def __init__(self) -> None:
        self._waiting: list[Waiting] = []
        self._worker: asyncio.Task[None] | None = None

    async def submit(self, work: Work, item: Any, tokens: int) -> Any:
        self._waiting.append(job := Waiting(work, item, tokens))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._serve())
        return await job.result

    async def _serve(self) -> None:
        while await self._settle():
            await self._run(self._next_batch())

    async def _settle(self) -> bool:
        """Let every coroutine that can run reach its next request."""
        seen = -1
        while seen != len(self._waiting):
            seen = len(self._waiting)
            for _ in range(QUIET_TURNS):
                await asyncio.sleep(0)
        self._waiting = [job for job in self._waiting if not job.result.done()]
        return bool(self._waiting)

    def _next_batch(self) -> list[Waiting]:
        # Quick work goes first: its callers then join the slow batch, which costs little more for being full.
        work = next((job.work for job in self._waiting if job.work.quick), self._waiting[0].work)
        batch: list[Waiting] = []
        rest, longest = [], 0
        for job in self._waiting:
            size = (len(batch) + 1) * max(longest, job.tokens)
            if job.work == work and len(batch) < work.max_batch and (size <= BATCH_TOKENS or not batch):
                batch.append(job)
                longest = max(longest, job.tokens)
            else:
                rest.append(job)
        self._waiting = rest
        return batch

    async def _run(self, batch: list[Waiting]) -> None:
        def wanted() -> bool:
            return not all(job.result.done() for job in batch)

        try:
            results = await asyncio.to_thread(batch[0].work.run, [job.item for job in batch], wanted)
        except Exception as error:
            results = [error] * len(batch)
        for job, result in zip(batch, results, strict=True):
            if not job.result.done():
                (job.result.set_exception if isinstance(result, Exception) else job.result.set_result)(result)
