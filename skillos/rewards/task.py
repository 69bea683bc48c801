"""Whether the task went well."""

from dataclasses import dataclass

from skillos.agents import Verdict
from skillos.agents.judges import Judge
from skillos.stream.records import Record


async def task(record: Record, seed: int) -> float | None:
    """By the verdict that the curator was told."""
    return _score(record.verdict)


@dataclass(frozen=True)
class Rejudged:
    """By another judge than the curator's, for `rewards.truth`."""

    judge: Judge

    async def __call__(self, record: Record, seed: int) -> float | None:
        return _score(await self.judge(record.episode, seed)) if record.episode and record.verdict else None


def _score(verdict: Verdict | None) -> float | None:
    return float(verdict.success) if verdict and verdict.readable else None


class TrueScore:
    """A term for `rewards.custom`: the environment's own score, which may give part of the credit."""

    async def __call__(self, record: Record, seed: int) -> float | None:
        return record.episode.outcome.score if record.episode and record.episode.outcome else None
