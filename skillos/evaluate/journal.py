"""One stream on disk, kept so that a kill at any moment repeats no episode and loses none."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from skillos import seeds
from skillos.errors import InputError
from skillos.evaluate.figures import Arm
from skillos.evaluate.libraries import FORMAT, stored
from skillos.files import write_text
from skillos.methods import Method
from skillos.methods.memo import Memo
from skillos.methods.records import Entry, Record
from skillos.runs import RunFolder


@dataclass
class Journal:
    run: RunFolder
    arm: Arm
    number: int
    step: int | None
    logged: set[int]
    """The positions that `episodes.jsonl` holds."""

    @property
    def folder(self) -> Path:
        """It exists while the stream is unfinished."""
        return self.run.path / "streams" / f"{seeds.derive(*self.arm, self.number):016x}"

    @cached_property
    def memo(self) -> Memo:
        """Episodes and replies as they come in, before their task is complete."""
        return Memo(self.folder / "memo.jsonl")

    def log(self, records: Sequence[Record], method: Method | None = None) -> None:
        """A method's state is saved first and with its records, so that the log can catch up with it."""
        env, executor, name = self.arm
        rows = [Entry("test", name, env, executor, self.number, r, self.step).plain() for r in records]
        if method:
            snapshot = {"format": FORMAT, "state": method.state(), "entries": rows}
            write_text(self.folder / "state.json", json.dumps(snapshot))
        self.run.episodes.append(rows)
        self.logged |= {record.position for record in records}

    def resume(self, method: Method) -> list[Record]:
        """Bring `method` to where the stream stopped. Returns the records that the log still lacks."""
        path, records = self.folder / "state.json", []
        if snapshot := stored(path):
            method.restore(snapshot["state"])
            records = [Entry.parse(row).record for row in snapshot["entries"]]
        late = [record for record in records if record.position not in self.logged]
        if len(self.logged) + len(late) != (records[-1].position + 1 if records else 0):
            raise InputError(f"{path} does not match {self.run.episodes.path}; choose another run.dir")
        return late

    def close(self) -> None:
        closed = self.folder.rename(self.folder.with_suffix(".closed"))  # a kill must not leave half of it
        shutil.rmtree(closed)
        if not any(closed.parent.iterdir()):
            closed.parent.rmdir()
