"""A run's results, worked out from its records."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from skillos.evaluate import table
from skillos.evaluate.compare import CONTROL, MACRO, comparisons
from skillos.evaluate.figures import Arm, figures, grouped, streams_of
from skillos.evaluate.libraries import library_folder, preparation
from skillos.evaluate.plan import labels
from skillos.files import write_json, write_text
from skillos.methods.records import Entry
from skillos.progress import console
from skillos.runs import RunFolder

FORMAT = 1


def finish(run: RunFolder) -> None:
    """Write the summary, the tables and the report of a run that has ended, and print its results."""
    from skillos.evaluate.report import View, write_page  # the report is built on this module

    view = View(run.path)
    write_json(run.summary, view.summary)
    tables = table.tables_of(view.summary)
    for suffix, render in table.FORMATS.items():
        write_text(run.path / f"results{suffix}", render(tables))
    table.show(tables)
    write_page([view], run.report)
    console.print(f"Report: {run.report}")


def summarise(run: RunFolder, tests: Iterable[Entry]) -> dict[str, Any]:
    order = [CONTROL, "untrained", "trained", *labels(run.config)]
    groups = grouped(tests, Arm.of)
    names = sorted(groups, key=lambda a: (a.executor, a.env, [*order, a.method].index(a.method), a.method))
    arms = {arm: streams_of(groups[arm]) for arm in names}
    results = [
        {
            **arm._asdict(),
            "step": groups[arm][0].step,
            **figures(streams, *preparation(library_folder(run, arm))),
        }
        for arm, streams in arms.items()
    ]
    return {
        "format": FORMAT,
        "results": results,
        "macro": _macro(results),
        "comparisons": comparisons(arms),
        "replay_comparisons": comparisons(arms, "replay"),
        "agreement_comparisons": comparisons(arms, "agreement"),
    }


def _macro(results: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each benchmark counts the same, whatever its size. Their intervals add as independent errors do."""
    benchmarks = len({row["env"] for row in results})
    strata = grouped((row for row in results if row["played"]), lambda row: (row["executor"], row["method"]))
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
