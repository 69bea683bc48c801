"""Differences between methods, on the tasks that both have a result for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from skillos.evaluate import stats
from skillos.evaluate.figures import Arm, Streams, grouped, measured

CONTROL = "none"
MACRO = "macro average"
MOST_NATS = 1000.0
"""Bounds an interval that one task leaves open, since JSON has no infinity."""
RIVALS = {"trained": ("untrained", "shuffled", "copied"), "skillos": ("shuffled", "copied")}
"""A method's further controls, where a run has them."""


@dataclass(frozen=True)
class Difference:
    arm: Arm
    control: str
    estimate: stats.Estimate
    pairs: int
    conditional: bool
    """Whether it rests on tasks and not on streams, and so holds only for the libraries of this run."""


def comparisons(arms: Mapping[Arm, Streams], measure: str = "success") -> list[dict[str, Any]]:
    """Each method against its controls. The tests of one benchmark and executor are corrected together."""
    found = [
        difference
        for arm in arms
        for control in (CONTROL, *RIVALS.get(arm.method, ()))
        if control != arm.method and (difference := _paired(arms, arm, control, measure))
    ]
    found += _macro(found, len({arm.env for arm in arms}))
    tables = grouped(found, lambda difference: (difference.arm.env, difference.arm.executor))
    return [row for table in tables.values() for row in _corrected(table, measure)]


def _paired(arms: Mapping[Arm, Streams], arm: Arm, control: str, measure: str) -> Difference | None:
    theirs = {(n, r.position): v for n, r, v in measured(arms.get(arm._replace(method=control), {}), measure)}
    pairs = [
        (n, r, v - theirs[n, r.position])
        for n, r, v in measured(arms[arm], measure)
        if (n, r.position) in theirs
    ]
    if not pairs:
        return None
    values = [difference for _, _, difference in pairs]
    streams = [number for number, _, _ in pairs]
    # Only a method that learns along the stream has its episodes judged.
    conditional = len(set(streams)) == 1 or not any(ours.verdict for _, ours, _ in pairs)
    tasks = [ours.task.id for _, ours, _ in pairs]
    estimate = stats.over_tasks(values, tasks) if conditional else stats.over_streams(values, streams)
    return Difference(arm, control, estimate, len(pairs), conditional)


def _macro(found: Sequence[Difference], benchmarks: int) -> list[Difference]:
    strata = grouped(found, lambda difference: (difference.arm._replace(env=MACRO), difference.control))
    return [
        Difference(
            arm,
            control,
            stats.macro([part.estimate for part in parts]),
            sum(part.pairs for part in parts),
            any(part.conditional for part in parts),
        )
        for (arm, control), parts in strata.items()
        if len(parts) == benchmarks > 1
    ]


def _corrected(table: Sequence[Difference], measure: str) -> list[dict[str, Any]]:
    rows, most = [], MOST_NATS if measure == "replay" else 1.0
    for difference, (p, level) in zip(table, stats.holm([d.estimate.p for d in table]), strict=True):
        estimate = difference.estimate
        detectable = estimate.detectable(stats.ALPHA / len(table))
        rows.append(
            {
                **difference.arm._asdict(),
                "control": difference.control,
                "difference": estimate.mean,
                "ci_low": max(-most, estimate.mean - estimate.margin(level)),
                "ci_high": min(most, estimate.mean + estimate.margin(level)),
                "p": p,
                "significant": p < stats.ALPHA,
                "detectable": detectable if detectable <= most else None,
                "pairs": difference.pairs,
                "conditional": difference.conditional,
            }
        )
    return rows
