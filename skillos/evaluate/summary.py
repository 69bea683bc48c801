"""A run's results: worked out from its records, saved as `summary.json`, and printed."""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from skillos.evaluate import table
from skillos.evaluate.compare import CONTROL, MACRO, comparisons
from skillos.evaluate.figures import Arm, figures, grouped, streams_of
from skillos.files import write_json
from skillos.llm import Usage
from skillos.methods.records import Entry
from skillos.runs import RunFolder

FORMAT = 1


def finish(run: RunFolder) -> None:
    """Write the summary and the report of a run that has ended, and print its table."""
    tests = (Entry.parse(row) for row in run.episodes if row["phase"] == "test")
    summary = summarise(tests)
    write_json(run.summary, summary)
    table.show(summary)


def summarise(
    entries: Iterable[Entry],
    prepared: Mapping[Arm, Mapping[str, Usage]] | None = None,
    order: Sequence[str] = (),
) -> dict[str, Any]:
    """The control comes first, then the methods in `order`, then any others by name."""
    ranks = {name: rank for rank, name in enumerate(dict.fromkeys([CONTROL, "untrained", *order]))}
    groups = grouped(entries, Arm.of)
    names = sorted(groups, key=lambda a: (a.executor, a.env, ranks.get(a.method, len(ranks)), a.method))
    arms = {arm: streams_of(groups[arm]) for arm in names}
    results = [
        {**arm._asdict(), "step": groups[arm][0].step, **figures(streams, (prepared or {}).get(arm, {}))}
        for arm, streams in arms.items()
    ]
    return {"format": FORMAT, "results": results, "macro": _macro(results), "comparisons": comparisons(arms)}


def _macro(results: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each benchmark counts the same, whatever its size. Their intervals add as independent errors do."""
    benchmarks = len({row["env"] for row in results})
    strata = grouped(
        (row for row in results if row["episodes"]), lambda row: (row["executor"], row["method"])
    )
    averages = []
    for (executor, method), rows in strata.items():
        if len(rows) == benchmarks > 1:
            rate = fmean(row["success"] for row in rows)
            below, above = (
                math.hypot(*(row[end] - row["success"] for row in rows)) / benchmarks
                for end in ("ci_low", "ci_high")
            )
            averages.append(
                Arm(MACRO, executor, method)._asdict()
                | {"success": rate, "ci_low": rate - below, "ci_high": rate + above}
                | {key: sum(row[key] for row in rows) for key in ("episodes", "missing")}
            )
    return averages
