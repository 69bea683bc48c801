"""Charts of the test: success and repository size along the stream, against tokens, and by checkpoint."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

from skillos.core.sequences import grouped
from skillos.evaluate.results import Result
from skillos.evaluate.totals import MEASURES, Streams, scored
from skillos.report.charts import GREY, Chart, Series, colour
from skillos.report.view import View
from skillos.stream.records import Record

EPISODES_PER_POINT = 24


def section(view: View) -> dict[str, Any] | None:
    measured = (row for row in view.summary.results if row.episodes)
    places = grouped(measured, lambda row: row.arm.place)
    return {"places": {place: _charts(view, rows) for place, rows in places.items()}} if places else None


def _charts(view: View, rows: Sequence[Result]) -> list[Chart]:
    def along(value: Callable[[Record], float | None], bins: int, rows: Sequence[Result]) -> list[Series]:
        arms = [row.arm for row in rows if row.arm in view.arms]  # a pooled row has no streams of its own
        return [Series(a.method, view.colours[a.method], _binned(view.arms[a], value, bins)) for a in arms]

    played = [row for row in rows if row.played]
    costs = [
        with_intervals(row.method, view.colours[row.method], [(row.tokens_per_task, row)])
        for row in played
        if row.tokens_per_task
    ]
    bins = min(8, max(3, rows[0].episodes // EPISODES_PER_POINT))
    keeping = [row for row in rows if row.repo_size]
    replayed = [row for row in rows if row.replay is not None]
    return [
        Chart("Success along the stream", "task", along(MEASURES["success"], bins, played), percent=True),
        Chart("Replay along the stream, a proxy", "task", along(MEASURES["replay"], bins, replayed)),
        Chart("Success against tokens spent", "tokens per task, all roles", costs, percent=True, log_x=True),
        Chart("Skills in the repository", "task", along(lambda r: r.lesson.size, 40, keeping)),
        Chart("Success by checkpoint", "training step", _checkpoints(view, played), percent=True),
    ]


def _binned(
    streams: Streams, value: Callable[[Record], float | None], bins: int
) -> list[tuple[float, float]]:
    """Means over all streams, of stretches of neighbouring positions."""
    records = [record for _, record in scored(streams) if value(record) is not None]
    length = 1 + max((record.position for record in records), default=0)
    stretches = grouped(records, lambda record: record.position * bins // length).values()
    return sorted(
        (fmean(r.position + 1 for r in part), fmean(value(r) or 0 for r in part)) for part in stretches
    )


def _checkpoints(view: View, rows: Sequence[Result]) -> list[Series]:
    steps = sorted(((row.step, row) for row in rows if row.step is not None), key=lambda pair: pair[0])
    if view.command != "eval" or len({step for step, _ in steps}) < 2:
        return []
    ends = steps[0][0], steps[-1][0]
    controls = [
        Series("none", GREY, [(x, row.success or 0) for x in ends]) for row in rows if row.method == "none"
    ]
    return [*controls, with_intervals("skillos", colour(0), steps)]


def with_intervals(label: str, colour: str, rows: Sequence[tuple[float, Result]]) -> Series:
    points = [(x, row.success or 0) for x, row in rows]
    return Series(label, colour, points, [(x, row.ci_low or 0, row.ci_high or 0) for x, row in rows])
