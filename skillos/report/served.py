"""A folder that `skillos serve` keeps: what its skills gain, their use and their history."""

from collections import deque
from pathlib import Path

import numpy as np

from skillos.llm.prompt import cut_middle
from skillos.report.charts import Chart, Series, colour
from skillos.serve.effect import effect, running_gain
from skillos.serve.library import Library

MAX_EDITS, MAX_CHARS, POINTS = 2000, 4000, 40


class ServedView:
    def __init__(self, path: Path) -> None:
        self.path, self.edits = path, 0
        with Library.open(path, write=False) as library:
            self._trials = library.journal.outcomes.trials()
            listed = sorted(library.listing(), key=lambda skill: -skill.uses)
            latest = deque(enumerate(library.journal.history(), start=1), maxlen=MAX_EDITS)
        self.skills = [(skill.name, skill.uses, skill.successes, skill.failures) for skill in listed]
        self.history: dict[str, list[tuple[str, str]]] = {}
        for number, change in latest:
            earlier = self.history.pop(change.old_name or "", [])  # a rename takes them along
            name, self.edits = change.new_name or change.old_name or "", number
            self.history.setdefault(name, []).extend(
                [*earlier, (change.headline, cut_middle(change.diff, MAX_CHARS))]
            )
        self.left_out = self.edits - len(latest)

    @property
    def finding(self) -> str:
        found = effect(self._trials)
        if found.gain is None:
            return "Nothing is measured yet. Serve with holdout=0.1, and quote each recall_id in its episode."
        return (
            f"Success is {100 * found.gain:+.1f} points with skills ({100 * found.low:+.1f} to"
            f" {100 * found.high:+.1f}), from {found.given.episodes:,} episodes with them and"
            f" {found.held_out.episodes:,} without. Verdict: {found.verdict}."
        )

    @property
    def chart(self) -> Chart:
        series = []
        if self._trials:
            ends = np.unique(np.linspace(0, len(self._trials) - 1, POINTS).astype(int))
            rows = [
                (int(end) + 1, *row)
                for end, row in zip(ends, running_gain(self._trials)[ends].tolist(), strict=True)
            ]
            series = [
                Series("gain", colour(1), [(x, y) for x, y, _, _ in rows], [(x, a, b) for x, _, a, b in rows])
            ]
        return Chart("The gain, with an interval that holds at every moment", "episode", series, percent=True)
