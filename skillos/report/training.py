"""Charts of `metrics.jsonl`, by training step."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from skillos.config.train import Rewards
from skillos.report.charts import Chart, Series, colour
from skillos.report.view import View

Rows = Sequence[Mapping[str, Any]]


def section(view: View) -> dict[str, Any] | None:
    if not (rows := view.metrics):
        return None
    weighted = [_weighted(row, view.config.rewards) for row in rows]
    mix = [_shares(row, "calls/") for row in rows]
    return {
        "charts": [
            _chart(
                "Reward and its weighted terms", weighted, {**_family(weighted, "reward/"), "total": "reward"}
            ),
            _chart("True success", rows, {"training": "success", "validation": "val/success"}, percent=True),
            _chart("Replay, a proxy, in nats per action", rows, {"validation": "val/replay"}),
            _chart("Mix of calls", mix, _family(mix, "calls/"), percent=True),
            _chart("Share of the reward's variance", rows, _family(rows, "variance_share/"), percent=True),
            _chart("Skills at the end of a rollout", rows, {"skills": "repo_size"}),
            _chart("Loss and KL", rows, {"loss": "loss", "KL": "kl"}),
            _chart("Entropy, in nats per token", rows, {"entropy": "entropy"}),
        ]
    }


def overlay(views: Mapping[str, View]) -> list[Chart]:
    """Several runs' curves together, by their labels."""

    def series(key: str) -> list[Series]:
        return [
            Series(label, colour(n), _points(v.metrics, key)) for n, (label, v) in enumerate(views.items())
        ]

    charts = [
        Chart("Validation success", "step", series("val/success"), percent=True),
        Chart("Task reward", "step", series("reward/task")),
        Chart("Skills at the end of a rollout", "step", series("repo_size")),
    ]
    return list(filter(None, charts))


def _chart(title: str, rows: Rows, keys: Mapping[str, str], percent: bool = False) -> Chart:
    series = [Series(label, colour(n), _points(rows, key)) for n, (label, key) in enumerate(keys.items())]
    return Chart(title, "step", series, percent=percent)


def _points(rows: Rows, key: str) -> list[tuple[float, float]]:
    return [(row["step"], row[key]) for row in rows if row.get(key) is not None and math.isfinite(row[key])]


def _family(rows: Rows, prefix: str) -> dict[str, str]:
    return {key.removeprefix(prefix): key for row in rows for key in row if key.startswith(prefix)}


def _weighted(row: Mapping[str, Any], rewards: Rewards) -> dict[str, float]:
    """The terms that count, each times its weight, so that they add up to the total."""
    weights = rewards.plain() | {name: term.weight for name, term in rewards.custom.items()}
    terms = {
        key: row[key] * weight
        for name, weight in weights.items()
        if weight and (key := f"reward/{name}") in row
    }
    return {key: row[key] for key in ("step", "reward") if key in row} | terms


def _shares(row: Mapping[str, Any], prefix: str) -> dict[str, float]:
    counts = {key: count for key, count in row.items() if key.startswith(prefix)}
    whole = sum(counts.values())
    return {"step": row["step"], **{key: count / whole for key, count in counts.items() if whole}}
