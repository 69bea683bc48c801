"""Related training tasks, put into groups."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache

from skillos.config.grouping import Grouping
from skillos.core import seeds
from skillos.envs import Task
from skillos.envs.families import cluster
from skillos.errors import InputError
from skillos.grouping.file import read_groups

MOST_LEFT_OUT = 0.1
"""Past this share, the tasks of families far too small for a group are grouped by their words."""


class Groups:
    """An endless series of groups. Each depends only on the seed and its number, so no state is saved."""

    def __init__(self, tasks: Sequence[Task], settings: Grouping, seed: int) -> None:
        self.settings, self.seed = settings, seed
        self.families = settings.families if settings.by == "family" else 1
        self.stored = read_groups(settings.path, tasks, settings.by) if settings.path else []
        self.pools = [] if self.stored else self._pools(tasks)
        self.left_out = len(tasks) - sum(map(len, self.pools)) if self.pools else 0
        """Tasks whose family is too small for a group."""

    def __getitem__(self, number: int) -> list[Task]:
        if self.stored:
            epoch, place = divmod(number, len(self.stored))
            return list(self.stored[_order(self.seed, epoch, len(self.stored))[place]])
        size = group_size(self.settings, self.seed, number)
        rng = seeds.rng(self.seed, "group", number)
        pools, tasks = list(self.pools), []
        for _ in range(self.families):
            (index,) = rng.choices(range(len(pools)), weights=[len(pool) for pool in pools])
            tasks += rng.sample(pools.pop(index), self._share(size))
        return rng.sample(tasks, size)

    def related(self, number: int, task: Task) -> Sequence[Task]:
        """The tasks that are related to one of a group's: its whole family, or else that group."""
        if self.stored or self.settings.by != "family":
            return self[number]
        return self._pool_of[task.id]

    @cached_property
    def _pool_of(self) -> dict[str, list[Task]]:
        return {task.id: pool for pool in self.pools for task in pool}

    def _pools(self, tasks: Sequence[Task]) -> list[list[Task]]:
        by, size = self.settings.by, self.settings.size
        if by not in ("family", "random"):
            raise InputError(f"grouping.by={by} needs grouping.path, a file that `skillos group` wrote")
        families = defaultdict(list)
        for task in tasks:
            families[task.family if by == "family" else ""].append(task)
        pools = [pool for pool in families.values() if len(pool) >= self._share(size)]
        rest = [task for pool in families.values() if len(pool) <= self._share(size) / 2 for task in pool]
        if len(rest) >= max(size, MOST_LEFT_OUT * len(tasks)):  # as with a nearly unique `subject` column
            topics = defaultdict(list)
            for task, topic in zip(rest, cluster([task.text for task in rest], size), strict=True):
                topics[topic].append(task)
            pools += [pool for pool in topics.values() if len(pool) >= size]
        if len(pools) < self.families:
            raise InputError(
                f"too few training tasks for grouping.size={size}: that needs {self.families} of the"
                f" families (kinds of task, such as categories) to have {self._share(size)} tasks, and"
                f" {len(pools)} do; bring more, or lower grouping.size or grouping.families"
            )
        return pools

    def _share(self, size: int) -> int:
        return math.ceil(size / self.families)


def group_size(settings: Grouping, seed: int, number: int) -> int:
    return seeds.rng(seed, "size", number).randint(settings.min_size or settings.size, settings.size)


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> list[int]:
    return seeds.rng(seed, "epoch", epoch).sample(range(count), count)
