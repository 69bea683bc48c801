"""The six checks that a task must pass to follow another in a group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from skillos.config.grouping import Gate
from skillos.envs import Task
from skillos.grouping.annotate import Attributes
from skillos.grouping.phrases import Embed, PhraseLists


@dataclass(frozen=True)
class Comparison:
    """One source task against several candidates."""

    similarity: np.ndarray
    """The weighted mean of the five soft Jaccards."""
    passes: dict[str, np.ndarray]
    """By check."""


class AnnotatedTasks:
    """Tasks are named by their positions."""

    def __init__(self, tasks: Sequence[Task], lists: Mapping[str, PhraseLists], gate: Gate) -> None:
        self.lists, self.gate = lists, gate
        self.weights: dict[str, float] = gate.weights.plain()
        self.difficulty = np.array([task.difficulty for task in tasks], float)  # None becomes NaN

    @classmethod
    async def of(cls, annotated: Mapping[Task, Attributes], embed: Embed, gate: Gate) -> "AnnotatedTasks":
        lists = {
            name: await PhraseLists.of(
                [getattr(each, name) for each in annotated.values()], embed, gate.phrase_cosine
            )
            for name in Attributes.model_fields
        }
        return cls(list(annotated), lists, gate)

    def __len__(self) -> int:
        return len(self.difficulty)

    def sharing(self, source: int) -> np.ndarray:
        """The tasks that have one of the source's concepts, strategies or pitfalls word for word."""
        found = np.zeros(len(self), bool)
        for name in ("concepts", "strategies", "pitfalls"):
            for tasks in self.lists[name].sharing(source):
                found[tasks] = True
        return np.flatnonzero(found)

    def gaps(self, source: int, others: np.ndarray) -> np.ndarray:
        """The rise in difficulty; 0 where one is unknown. Rounded, since 2.3 - 1.8 is below 0.5."""
        gaps = (self.difficulty[others] - self.difficulty[source]).round(9)
        return np.where(np.isnan(gaps), 0, gaps)

    def compare(self, source: int, others: np.ndarray) -> Comparison:
        pairs = {name: lists.pairs(source, others) for name, lists in self.lists.items()}
        jaccard = {name: lists.jaccard(source, others, pairs[name]) for name, lists in self.lists.items()}
        similarity = np.average(
            [jaccard[name] for name in self.weights], axis=0, weights=list(self.weights.values())
        ).round(9)
        unmatched = {name: self.lists[name].sizes[others] - pairs[name] for name in ("concepts", "skills")}
        passes = {
            "shared_foundation": (pairs["concepts"] >= 1) & (pairs["skills"] >= 1),
            "shared_reasoning": pairs["strategies"] + pairs["pitfalls"] >= 1,
            "no_duplicate": (jaccard["topics"] <= self.gate.max_topic_overlap)
            & (similarity <= self.gate.max_similarity),
            "related": similarity >= self.gate.min_similarity,
            "something_new": unmatched["concepts"] + unmatched["skills"] >= 1,
            "no_easier": self.gaps(source, others) >= 0,
        }
        return Comparison(similarity, passes)
