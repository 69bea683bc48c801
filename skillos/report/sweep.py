"""A sweep's settings as it ranked them, and its points."""

from pathlib import Path

from skillos.evaluate import ranking
from skillos.evaluate.ranking import FILE, Point
from skillos.evaluate.table import percent
from skillos.report.charts import Chart
from skillos.report.training import overlay
from skillos.report.view import View


class SweepView:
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
        results = self.views[_label(point)].summary.results if _label(point) in self.views else []
        cells = {
            row.method: f"{percent(row.success)} ({percent(row.ci_low)} to {percent(row.ci_high)})"
            for row in results
            if row.episodes
        }
        return [cells.get(method, "") for method in ("none", "untrained", "trained")]


def _label(point: Point) -> str:
    return ranking.label(point.overrides) or str(point.dir)
