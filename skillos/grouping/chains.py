"""The paper's groups: chains in which each task builds on the one before, and is mostly harder."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from skillos.config.grouping import Curriculum
from skillos.grouping.gate import AnnotatedTasks


@dataclass
class Chain:
    members: list[int]
    fallbacks: list[int] = field(default_factory=list)


class Chains:
    def __init__(self, tasks: AnnotatedTasks, settings: Curriculum) -> None:
        self.tasks, self.settings = tasks, settings
        self.rejected: Counter[str] = Counter()
        """Candidate links by each check that they failed."""

    def grow(self, first: int, size: int, seed: int) -> Chain:
        """A chain from `first`, shorter than `size` if it meets a dead end."""
        chain, rng = Chain([first]), np.random.default_rng(seed)
        while len(chain.members) < size and self._extend(chain, rng):
            pass
        return chain

    def _extend(self, chain: Chain, rng: np.random.Generator) -> bool:
        indexed = self.tasks.sharing(chain.members[-1])
        if len(indexed) > self.settings.candidates:
            indexed = rng.choice(indexed, self.settings.candidates, replace=False)
        drawn = rng.choice(len(self.tasks), min(len(self.tasks), self.settings.fallback), replace=False)
        harder_first = rng.random() < self.settings.harder
        for harder in (harder_first, not harder_first):
            for candidates in (indexed, drawn):
                if (best := self._best(chain.members, candidates, harder)) is not None:
                    if candidates is drawn:
                        chain.fallbacks.append(len(chain.members))
                    chain.members.append(best)
                    return True
        return False

    def _best(self, members: list[int], candidates: np.ndarray, harder: bool) -> int | None:
        source, low, high = members[-1], self.settings.min_gap, self.settings.max_gap
        gaps = self.tasks.gaps(source, candidates)
        wanted = (gaps >= low) & (gaps <= high) if harder else abs(gaps) <= self.settings.level_gap
        for member in members:
            wanted &= candidates != member
        if not wanted.any():
            return None
        candidates, gaps = candidates[wanted], gaps[wanted]
        comparison = self.tasks.compare(source, candidates)
        self.rejected.update({check: int((~ok).sum()) for check, ok in comparison.passes.items()})
        ideal = (low + high) / 2
        bonus = self.settings.bonus * np.maximum(0, 1 - abs(gaps - ideal) / ideal)
        scores = sum(self.tasks.weights.values()) * comparison.similarity + bonus
        passing = np.flatnonzero(np.all(list(comparison.passes.values()), axis=0))
        ranked = candidates[passing[np.argsort(-scores[passing], kind="stable")]]
        return next((int(task) for task in ranked if not self._repeats(task, members[:-1])), None)

    def _repeats(self, task: int, earlier: list[int]) -> bool:
        """The gate looks only one task back, so by itself it would let A, B and a copy of A through."""
        if not earlier:
            return False
        similarity = self.tasks.compare(task, np.array(earlier)).similarity
        return bool(similarity.max() > self.tasks.gate.max_similarity)
