"""Checkpoints that are whole or absent: `checkpoints/step-N/`, the same for both back ends.

`checkpoint.json` says how far the run had come. `curator/` is a PEFT adapter or a Hugging Face model, with
its prompt. `optimizer/` is whatever else the back end needs to resume, and only the last one keeps it.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from skillos.errors import InputError
from skillos.files import read_text, write_json
from skillos.runs import RunFolder, check_format

FORMAT = 1


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    step: int
    val_success: float | None
    log_sizes: dict[str, int]

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        file = path / "checkpoint.json"
        try:
            stored = json.loads(read_text(file))
            check_format(file, stored["format"], FORMAT)
            return cls(path, stored["step"], stored["val_success"], stored["log_sizes"])
        except (json.JSONDecodeError, KeyError, TypeError) as error:
            raise InputError(f"{file} is damaged: {error}") from None

    @property
    def curator(self) -> Path:
        return self.path / "curator"

    @property
    def optimizer(self) -> Path:
        return self.path / "optimizer"


class Checkpoints:
    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self.tested = run.path / ".tested"
        """Holds the final tests that have finished, until the run has its summary."""

    def all(self) -> list[Checkpoint]:
        return sorted(map(Checkpoint.read, self.run.checkpoints.glob("step-*")), key=lambda c: c.step)

    def last(self) -> Checkpoint | None:
        return next(reversed(self.all()), None)

    def best(self) -> Checkpoint:
        """By validation alone, the later on a tie. Without any validation it is the last."""
        if not (found := self.all()):
            raise InputError(f"{self.run.path} has no checkpoint yet")
        return max(found, key=lambda c: (-1 if c.val_success is None else c.val_success, c.step))

    @contextmanager
    def writing(self, step: int, val_success: float | None) -> Iterator[Checkpoint]:
        """Fill the checkpoint that this yields. It takes its real name once all of it is on the disk."""
        sizes = {log.path.name: log.size for log in (self.run.metrics, self.run.episodes)}
        partial = Checkpoint(self.run.checkpoints / ".partial", step, val_success, sizes)
        shutil.rmtree(partial.path, ignore_errors=True)
        partial.optimizer.mkdir(parents=True)
        try:
            yield partial
            about = {"format": FORMAT, "step": step, "val_success": val_success, "log_sizes": sizes}
            write_json(partial.path / "checkpoint.json", about)
            for file in [*partial.path.rglob("*"), self.run.metrics.path, self.run.episodes.path]:
                _flush(file)
            partial.path.rename(self.run.checkpoints / f"step-{step}")
        finally:
            shutil.rmtree(partial.path, ignore_errors=True)

    def prune(self, keep_validated: bool) -> None:
        """Keep the first (the untrained curator), the best and the last."""
        best = self.best()
        for old in self.all()[:-1]:
            if old.step == 0 or old == best or (keep_validated and old.val_success is not None):
                shutil.rmtree(old.optimizer, ignore_errors=True)
            else:  # renamed first, so that a kill leaves no half of a checkpoint
                shutil.rmtree(old.path.rename(old.path.with_name(".partial")))

    def rewind(self) -> int:
        """Cut the logs back to the last checkpoint, so that no step is there twice. Returns its step."""
        last = self.last()
        for log in (self.run.metrics, self.run.episodes):
            log.rewind(last.log_sizes[log.path.name] if last else 0)
        return last.step if last else 0


def _flush(file: Path) -> None:
    if file.is_file():
        with file.open("rb") as opened:
            os.fsync(opened.fileno())
