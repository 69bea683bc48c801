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
        lesson = record.lesson
        valid = [edit.ok and not edit.repaired for edit in lesson.edits]
        # If rambling on to the token limit were free, a curator would in time forget how to stop.
        if lesson.reply and lesson.reply.stop == "length" and all(valid):
            valid.append(False)
        return fmean(valid) if valid else self.silence
