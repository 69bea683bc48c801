"""A sweep's points, in the order in which it ranked them."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from skillos.errors import InputError
from skillos.evaluate.report.charts import Chart
from skillos.evaluate.report.training import overlay
from skillos.evaluate.report.view import View
from skillos.evaluate.table import percent
from skillos.files import read_text
from skillos.runs import check_format

FILE = "sweep.json"
FORMAT = 1


class Point(BaseModel):
    dir: Path
    overrides: dict[str, Any]
    status: str
    val_success: float | None = None

    @property
    def label(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.overrides.items()) or str(self.dir)


def read_points(file: Path) -> list[Point]:
    text = read_text(file)
    try:
        stored = json.loads(text)
        check_format(file, stored["format"], FORMAT)
        return [Point.model_validate(point) for point in stored["points"]]
    except (json.JSONDecodeError, ValidationError, KeyError, TypeError) as error:
        raise InputError(f"cannot read {file}: {' '.join(str(error).split())}") from None


class Sweep:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.points = read_points(path / FILE)
        self.views = {
            p.label: View(path / p.dir) for p in self.points if (path / p.dir / "config.yaml").exists()
        }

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
            [p.label, p.status, percent(p.val_success), *self._tested(p), str(p.dir)] for p in self.points
        ]

    @property
    def charts(self) -> list[Chart]:
        return overlay(self.views)

    def _tested(self, point: Point) -> list[str]:
        results = self.views[point.label].summary["results"] if point.label in self.views else []
        cells = {
            row["method"]: "{} ({} to {})".format(
                *(percent(row[k]) for k in ("success", "ci_low", "ci_high"))
            )
            for row in results
            if row["episodes"]
        }
        return [cells.get(method, "") for method in ("none", "untrained", "trained")]
