"""The share of the curator's calls that are well formed and change the repository.

It is strict: a call that ran only because it was repaired earns nothing.
"""

from dataclasses import dataclass
from statistics import fmean

from skillos.stream.records import Record


@dataclass(frozen=True)
class FunctionCall:
    silence: float = 0.0

    async def __call__(self, record: Record, seed: int) -> float:
        edits = record.lesson.edits
        return fmean(edit.ok and not edit.repaired for edit in edits) if edits else self.silence
