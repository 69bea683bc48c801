"""A run as the report's sections see it."""

from collections import Counter
from collections.abc import Hashable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from skillos.errors import InputError
from skillos.evaluate.figures import Arm, Streams, grouped, streams_of
from skillos.evaluate.report.charts import GREY, colour
from skillos.evaluate.summary import summarise
from skillos.methods.records import Entry
from skillos.runs import RunFolder


class View:
    def __init__(self, path: Path) -> None:
        self.path, self.run = path, RunFolder(path)
        self.config, self.command = self.run.config, self.run.command
        self.metrics = list(self.run.metrics)
        self.tests: list[Entry] = []
        self._others: Counter[Hashable] = Counter()
        for row in self.run.episodes:
            if row.get("phase") in ("train", "val"):  # these can run to gigabytes
                self._others[_stream(row)] += 1
            else:
                self.tests.append(self._parse(row))
        self.summary = summarise(self.run, self.tests)

    @property
    def size(self) -> int:
        return len(self.tests) + self._others.total()

    @cached_property
    def arms(self) -> dict[Arm, Streams]:
        return {arm: streams_of(entries) for arm, entries in grouped(self.tests, Arm.of).items()}

    @cached_property
    def colours(self) -> dict[str, str]:
        methods = dict.fromkeys(row["method"] for row in self.summary["results"] if row["method"] != "none")
        return {"none": GREY} | {method: colour(number) for number, method in enumerate(methods)}

    def streams(self, most: int) -> Iterator[list[Entry]]:
        """Whole streams with about `most` episodes: the test's first, then others from across training."""
        order = {Arm.of_row(row): n for n, row in enumerate(self.summary["results"])}
        tests = grouped(self.tests, lambda entry: (entry.stream, order[Arm.of(entry)]))
        for key in sorted(tests):
            if most > 0:
                yield sorted(tests[key], key=lambda entry: entry.record.position)[:most]
                most -= len(tests[key])
        if most > 0 and self._others:
            kept = set(list(self._others)[:: -(self._others.total() // -most)])
            entries = (self._parse(row) for row in self.run.episodes if _stream(row) in kept)
            yield from grouped(entries, lambda entry: (entry.phase, entry.step, entry.stream)).values()

    def _parse(self, row: dict[str, Any]) -> Entry:
        try:
            return Entry.parse(row)
        except ValidationError as error:
            problem = error.errors()[0]
            where = ".".join(map(str, problem["loc"]))
            raise InputError(
                f"{self.run.episodes.path} holds a line that is no episode: {where}: {problem['msg']}"
            ) from None


def _stream(row: dict[str, Any]) -> Hashable:
    return row["phase"], row.get("step"), row.get("stream")
