"""Differences between methods, on the tasks that both have a result for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from skillos.evaluate import stats
from skillos.evaluate.figures import Arm, Streams, grouped, scored

CONTROL = "none"
MACRO = "macro average"
RIVALS = {"trained": "untrained", "skillos": "shuffled"}
"""A method's second control, where a run has it."""


@dataclass(frozen=True)
class Difference:
    arm: Arm
    control: str
    estimate: stats.Estimate
    pairs: int
    conditional: bool
    """Whether it rests on tasks and not on streams, and so holds only for the libraries of this run."""


def comparisons(arms: Mapping[Arm, Streams]) -> list[dict[str, Any]]:
    """Each method against its controls. The tests of one benchmark and executor are corrected together."""
    found = [
        difference
        for arm in arms
        for control in (CONTROL, RIVALS.get(arm.method, arm.method))
        if control != arm.method and (difference := _paired(arms, arm, control))
    ]
    found += _macro(found, len({arm.env for arm in arms}))
    tables = grouped(found, lambda difference: (difference.arm.env, difference.arm.executor))
    return [row for table in tables.values() for row in _corrected(table)]


def _paired(arms: Mapping[Arm, Streams], arm: Arm, control: str) -> Difference | None:
    theirs = {(n, r.position): r for n, r in scored(arms.get(arm._replace(method=control), {}))}
    pairs = [(n, r, theirs[n, r.position]) for n, r in scored(arms[arm]) if (n, r.position) in theirs]
    if not pairs:
        return None
    values = [bool(ours.success) - bool(other.success) for _, ours, other in pairs]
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


def _corrected(table: Sequence[Difference]) -> list[dict[str, Any]]:
    rows = []
    for difference, (p, level) in zip(table, stats.holm([d.estimate.p for d in table]), strict=True):
        estimate = difference.estimate
        detectable = estimate.detectable(stats.ALPHA / len(table))
        rows.append(
            {
                **difference.arm._asdict(),
                "control": difference.control,
                "difference": estimate.mean,
                "ci_low": max(-1.0, estimate.mean - estimate.margin(level)),
                "ci_high": min(1.0, estimate.mean + estimate.margin(level)),
                "p": p,
                "significant": p < stats.ALPHA,
                "detectable": detectable if detectable <= 1 else None,
                "pairs": difference.pairs,
                "conditional": difference.conditional,
            }
        )
    return rows
