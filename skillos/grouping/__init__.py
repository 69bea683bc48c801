"""Related training tasks, put into groups."""

from collections import defaultdict
from collections.abc import Sequence

from skillos import seeds
from skillos.config.grouping import Grouping
from skillos.envs import Task
from skillos.errors import InputError


class Groups:
    """An endless series of groups. Each depends only on the seed and its number, so there is no state to save."""

    def __init__(self, tasks: Sequence[Task], settings: Grouping, seed: int) -> None:
        self.settings, self.seed = settings, seed
        self.families = settings.families if settings.by == "family" else 1
        self.share = -(-settings.size // self.families)
        pools = defaultdict(list)
        for task in tasks:
            pools[task.family if settings.by == "family" else ""].append(task)
        self.pools = [pool for pool in pools.values() if len(pool) >= self.share]
        if len(self.pools) < self.families:
            raise InputError(
                f"too few training tasks for grouping.size={settings.size}: that needs {self.families} of the"
                f" families to have {self.share} tasks, and {len(self.pools)} do"
            )

    def __getitem__(self, number: int) -> list[Task]:
        rng = seeds.rng(self.seed, "group", number)
        pools, tasks = list(self.pools), []
        for _ in range(self.families):
            (index,) = rng.choices(range(len(pools)), weights=[len(pool) for pool in pools])
            tasks += rng.sample(pools.pop(index), self.share)
        return rng.sample(tasks, self.settings.size)
