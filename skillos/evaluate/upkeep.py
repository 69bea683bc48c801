"""Whether a method keeps its library in order when the rules change, or when it starts with bad skills."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import fmean
from typing import Any

from skillos.stream.records import Record

WINDOW, WINS = 4, 3
POINTS = 10


def upkeep(streams: Sequence[Sequence[Record]]) -> dict[str, Any]:
    """Fields of a `Result`."""
    told = [record for stream in streams for record in stream if record.misleading is not None]
    recalled = sum(len(record.context.skills) for record in told)
    waits = [wait for stream in streams for wait in recoveries(stream)]
    repeats = [stream[-1].repeats for stream in streams if stream[-1].repeats is not None]
    whole = [kept for stream in streams if (kept := [record for record in stream if not record.fault])]
    return {
        "recovery": fmean(waits) if waits else None,
        "wrong_recalled": sum(record.misleading or 0 for record in told) / recalled if recalled else None,
        "repeats": fmean(repeats) if repeats else None,
        "sizes": [
            fmean(stream[max(0, len(stream) * point // POINTS - 1)].lesson.size for stream in whole)
            for point in range(1, POINTS + 1)
            if whole
        ],
    }


def recoveries(stream: Sequence[Record]) -> Iterator[int]:
    """For each change, the tasks that pass before a success opens a run of four with three successes in it.

    Where there is no such run, it is all the tasks up to the next change.
    """
    for era, records in groupby(stream, lambda record: record.task.era):
        wins = [record.success for record in records if record.success is not None]
        if era and wins:
            starts = (n for n, won in enumerate(wins) if won and sum(wins[n : n + WINDOW]) >= WINS)
            yield next(starts, len(wins))
