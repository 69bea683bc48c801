"""A grid of training runs in one folder, ranked by their success on validation tasks."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from skillos import seeds
from skillos.config import Config
from skillos.errors import Fault, InputError, Stopped
from skillos.evaluate.report.sweep import FILE, FORMAT, read_points
from skillos.experiments import slurm
from skillos.experiments.launch import launch
from skillos.experiments.processes import Processes, last_line
from skillos.files import shipped, write_json
from skillos.progress import console
from skillos.runs import RunFolder
from skillos.train import check


@dataclass(frozen=True)
class Point:
    overrides: Mapping[str, str]
    args: Sequence[str]
    """All the arguments of its `skillos train`."""
    config: Config

    @property
    def folder(self) -> RunFolder:
        return RunFolder.of(self.config, "train")

    @property
    def finished(self) -> bool:
        folder = self.folder
        if not folder.summary.exists():
            return False
        folder.check_same(self.config, "train")
        return max((row["step"] for row in folder.metrics), default=0) >= self.config.train.steps


def folder_name(label: str, settings: Sequence[str]) -> str:
    """Readable, and with a digest since different settings may read alike."""
    digest = f"{seeds.derive(*sorted(settings)):016x}"[-6:]
    return f"{re.sub(r'[^A-Za-z0-9.]+', '-', label)[:80].strip('-.')}-{digest}"


class Sweep:
    def __init__(self, path: Path, points: Sequence[Point]) -> None:
        self.path, self.points = path, points
        self._file = path / FILE
        if path.is_file() or (not self._file.exists() and any(path.glob("[!.]*"))):
            raise InputError(f"{path} holds files that are not a sweep; choose another run.dir")

    def check(self) -> None:
        """Find a mistake in the last point now, and not when its turn comes."""
        for point in self.points:
            if not point.config.train.validate_every:
                raise InputError("a sweep ranks by validation success, so train.validate_every may not be 0")
            if not point.finished:
                try:
                    check(point.config)
                except InputError as error:
                    raise InputError(f"{_label(point.overrides)}: {error}") from None

    def run(self, point: Point, with_servers: bool) -> None:
        """Train one point, unless it has finished. Its failure is recorded, not raised."""
        if point.finished:
            return
        log = point.folder.path / "train.log"
        console.print(f"training {_label(point.overrides)}; its log is {log}")
        self.rank(point, "running")
        try:
            if with_servers:
                status = launch(point.config, "train", point.args, log)
            else:
                with Processes({"PYTHONUNBUFFERED": "1"}) as processes:
                    status = processes.run([sys.executable, "-m", "skillos", "train", *point.args], log)
            problem = f"exit status {status}: {last_line(log)}" if status else None
        except (Fault, InputError) as error:
            problem = str(error)
        except Stopped:
            self.rank(point, "stopped")
            raise
        if problem:
            console.print(f"{_label(point.overrides)} failed with {problem}")
        self.rank(point, "failed" if problem else "done")

    def submit(self, args: Sequence[str], options: Sequence[str]) -> str | None:
        """Submit the points that have not finished as one job array. Returns a line about it."""
        left = [str(number) for number, point in enumerate(self.points) if not point.finished]
        if not left:
            return None
        name = folder_name(self.path.name, [str(self.path.resolve())])
        if jobs := slurm.ask("squeue", "--me", "--noheader", f"--name={name}", "--format=%F").split():
            return f"job {jobs[0]} is still working on this sweep, so nothing was submitted"
        logs = str(self.path.resolve()).replace("%", "%%") + "/slurm-%A_%a.log"
        ours = [f"--job-name={name}", f"--array={','.join(left)}", f"--output={logs}"]
        return slurm.ask("sbatch", *ours, *options, str(shipped("slurm") / "sweep.sbatch"), *args)

    def rank(self, changed: Point | None = None, status: str = "") -> list[dict[str, Any]]:
        """Bring one point or all up to date in `sweep.json`. Those of an earlier grid keep their place."""
        with self._rows() as rows:
            for point in [changed] if changed else self.points:
                name = point.folder.path.name
                row = {"dir": name, "overrides": point.overrides, "status": "pending", "val_success": None}
                row = rows.setdefault(name, row)
                if status or point.finished:
                    row["status"] = status or "done"
                elif row["status"] == "done":  # its folder is gone, or it is to have more steps
                    row["status"] = "pending"
                scores = [line.get("val/success") for line in point.folder.metrics]
                row["val_success"] = max((score for score in scores if score is not None), default=None)
        return _best_first(rows)

    @property
    def lock(self) -> FileLock:
        """The tasks of a job array all write to the sweep's folder."""
        return FileLock(self.path / ".sweep.lock")

    @contextmanager
    def _rows(self) -> Iterator[dict[str, dict[str, Any]]]:
        self.path.mkdir(parents=True, exist_ok=True)
        with self.lock:
            stored = read_points(self._file) if self._file.exists() else []
            rows = {str(point.dir): point.model_dump(mode="json") for point in stored}
            yield rows
            write_json(self._file, {"format": FORMAT, "points": _best_first(rows)})


def table(rows: Sequence[Mapping[str, Any]]) -> str:
    lines = ["rank  validation  status   settings"]
    for number, row in enumerate(rows, start=1):
        rank = number if row["status"] == "done" else "-"
        success = "-" if row["val_success"] is None else f"{row['val_success']:.1%}"
        lines.append(f"{rank:>4}  {success:>10}  {row['status']:7}  {_label(row['overrides'])}")
    return "\n".join(lines)


def _best_first(rows: Mapping[str, dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(rows.values(), key=lambda row: (row["status"] != "done", -(row["val_success"] or 0)))


def _label(overrides: Mapping[str, str]) -> str:
    return " ".join(f"{key}={value}" for key, value in overrides.items())
