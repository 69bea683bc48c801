"""Score edits of a library on the tasks whose recall they change.

Recall is cheap and episodes are not. A task that recalls the same text under every candidate goes the same
way under all of them, so playing a sample of the other tasks gives an unbiased estimate of the differences.
"""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Generic, TypeVar

from skillos.agents import Context
from skillos.core import seeds
from skillos.core.concurrency import Once, together
from skillos.envs import Task
from skillos.stream.method import Method

T = TypeVar("T")

TRIES = 4
"""Touched tasks that are tried for each probe, where not every task is usable."""
STRIDE = (3 - math.sqrt(5)) / 2
"""The golden angle, as a share of a circle: steps of this size cover it most evenly."""


@dataclass(frozen=True)
class Probe(Generic[T]):
    """One task, played with what one candidate recalls for it."""

    task: Task
    context: Context
    outcome: T


@dataclass(frozen=True)
class Comparison(Generic[T]):
    share: float
    """Of the pool: the tasks for which the candidates do not all recall the same."""
    probes: list[list[Probe[T]]]
    """By candidate. All have the same tasks."""
    fresh: list[T]
    """The outcomes that no earlier comparison had paid for."""

    def values(self, score: Callable[[T], float | None]) -> list[float]:
        """Each candidate's value. Their differences estimate those of the mean score over the whole pool."""
        by_task = [_filled([score(probe.outcome) for probe in row]) for row in zip(*self.probes, strict=True)]
        if not by_task:
            return [0.0] * len(self.probes)
        return [self.share * fmean(scores) for scores in zip(*by_task, strict=True)]


class Prober(Generic[T]):
    """Compares candidates. It keeps every outcome, so that a task is played once with each recalled text."""

    def __init__(
        self,
        play: Callable[[Task, Context, int], Awaitable[T]],
        seed: int,
        usable: Callable[[Task], Awaitable[object]] | None = None,
    ) -> None:
        """`play` is given the task's seed. A task is never a probe if `usable` gives a false value for it."""
        self._play, self._seed, self._usable = play, seed, usable
        self._outcomes: Once[T] = Once()
        self.played = 0

    async def compare(
        self, candidates: Sequence[Method], pool: Sequence[Task], count: int, seed: int
    ) -> Comparison[T]:
        """Play up to `count` of the touched tasks of `pool`, under every candidate.

        With the same `seed`, a larger `count` only adds tasks.
        """
        recalled = await together(self._recall(candidates, task) for task in pool)
        touched = {
            task: contexts
            for task, contexts in zip(pool, recalled, strict=True)
            if len({context.text for context in contexts}) > 1
        }
        drawn = await self._draw(list(touched), count, seed)
        fresh: list[T] = []

        async def probes_of(number: int) -> list[Probe[T]]:
            return await together(self._probe(task, touched[task][number], fresh) for task in drawn)

        probes = await together(map(probes_of, range(len(candidates))))
        return Comparison(len(touched) / max(len(pool), 1), probes, fresh)

    async def _recall(self, candidates: Sequence[Method], task: Task) -> list[Context]:
        seed = seeds.derive(self._seed, "recall", task.id)
        return [await candidate.recall(task, seed) for candidate in candidates]

    async def _draw(self, tasks: list[Task], count: int, seed: int) -> list[Task]:
        drawn: list[Task] = []
        for task in _spread(tasks, seed)[: count * TRIES]:
            if len(drawn) < count and (not self._usable or await self._usable(task)):
                drawn.append(task)
        return drawn

    async def _probe(self, task: Task, context: Context, fresh: list[T]) -> Probe[T]:
        async def play() -> T:
            fresh.append(outcome := await self._play(task, context, seeds.derive(self._seed, task.id)))
            self.played += 1
            return outcome

        return Probe(task, context, await self._outcomes((task, context.text), play))


def _spread(tasks: Sequence[Task], seed: int) -> list[Task]:
    """A random order in which even the first few tasks are spread over the families.

    It walks round the tasks, sorted by family, in long strides. The start is random, so every task is equally
    likely at every place. With two probes, a plain shuffle would often miss the family that an edit harms.
    """
    rng, size = seeds.rng(seed), len(tasks)
    ring = sorted(rng.sample(tasks, size), key=lambda task: task.family)
    start, stride = int(rng.random() * size), round(size * STRIDE)
    while size and math.gcd(stride, size) > 1:  # or the walk would not reach every task
        stride += 1
    return [ring[(start + place * stride) % size] for place in range(size)]


def _filled(scores: Sequence[float | None]) -> list[float]:
    """Where one task has no score under a candidate, the others' mean neither rewards nor punishes."""
    typical = fmean([score for score in scores if score is not None] or [0.0])
    return [typical if score is None else score for score in scores]
