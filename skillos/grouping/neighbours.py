"""Groups from the embeddings of the tasks' texts alone, for when there is no annotator."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from skillos.envs import Task
from skillos.grouping.chains import Chain

SPARE = 200
"""Further neighbours, to stand in for near-duplicates."""


class Neighbours:
    def __init__(self, tasks: Sequence[Task], vectors: np.ndarray, max_cosine: float) -> None:
        self.tasks, self.vectors, self.max_cosine = tasks, vectors, max_cosine
        self.rejected: Counter[str] = Counter(no_duplicate=0)
        self._distances: dict[int, np.ndarray] = {}

    def look_ahead(self, firsts: Sequence[int]) -> None:
        """One product of matrices is several times faster than a product for each of `firsts`."""
        self._distances = dict(zip(firsts, -(self.vectors[list(firsts)] @ self.vectors.T), strict=True))

    def grow(self, first: int, size: int, seed: int) -> Chain:
        """`first` and the tasks nearest to it, without near-duplicates, from easy to hard."""
        if first not in self._distances:
            self.look_ahead([first])
        distance = self._distances[first]
        reach = min(size + SPARE, len(distance))
        nearest = distance.argpartition(reach - 1)[:reach]
        members = [first]
        for task in sorted(set(nearest.tolist()) - {first}, key=lambda task: (distance[task], task)):
            if len(members) == size:
                break
            if (self.vectors[members] @ self.vectors[task]).max() > self.max_cosine:
                self.rejected["no_duplicate"] += 1
            else:
                members.append(task)
        return Chain(sorted(members, key=lambda task: self.tasks[task].difficulty or 0))
