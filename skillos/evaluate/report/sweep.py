"""A sweep's settings as it ranked them, and its points."""

from pathlib import Path

from skillos.evaluate import ranking
from skillos.evaluate.ranking import FILE, Point
from skillos.evaluate.report.charts import Chart
from skillos.evaluate.report.training import overlay
from skillos.evaluate.report.view import View
from skillos.evaluate.table import percent


class Sweep:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.points = ranking.read_points(path / FILE)
        self.views = {
            _label(p): View(path / p.dir) for p in self.points if (path / p.dir / "config.yaml").exists()
        }

    @property
    def settings(self) -> tuple[list[str], list[list[str]]]:
        return ranking.HEADER, ranking.lines(ranking.ranked(self.points))

    @property
    def header(self) -> list[str]:
        return [
            "Settings",
            "Status",
            "Validation %",
            "Test: none %",
            "untrained %",
            "trained %",
            "Run folder",
        ]

    @property
    def lines(self) -> list[list[str]]:
        return [
            [_label(p), p.status, percent(p.val_success), *self._tested(p), str(p.dir)] for p in self.points
        ]

    @property
    def charts(self) -> list[Chart]:
        return overlay(self.views)

    def _tested(self, point: Point) -> list[str]:
        results = self.views[_label(point)].summary["results"] if _label(point) in self.views else []
        cells = {
            row["method"]: "{} ({} to {})".format(
                *(percent(row[k]) for k in ("success", "ci_low", "ci_high"))
            )
            for row in results
            if row["episodes"]
        }
        return [cells.get(method, "") for method in ("none", "untrained", "trained")]


def _label(point: Point) -> str:
    return ranking.label(point.overrides) or str(point.dir)
