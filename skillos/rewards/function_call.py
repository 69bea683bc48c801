"""The share of the curator's calls that are well formed and change the repository."""

from dataclasses import dataclass
from statistics import fmean

from skillos.stream.records import Record


@dataclass(frozen=True)
class FunctionCall:
    silence: float = 0.0

    async def __call__(self, record: Record, seed: int) -> float:
        edits = record.lesson.edits
        return fmean(edit.ok for edit in edits) if edits else self.silence
