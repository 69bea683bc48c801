"""Play a step's groups: each rollout is the stream loop over the group's tasks, on its own repository."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from skillos import methods, seeds
from skillos.agents.executor import make_executor
from skillos.agents.judges import make_judge
from skillos.config import Config
from skillos.envs import Env, Task
from skillos.errors import Fault
from skillos.grouping import Groups
from skillos.llm.roles import Models
from skillos.llm.usage import metering
from skillos.methods import Kit, Method
from skillos.methods.loop import Loop, task_group, together
from skillos.methods.records import Record
from skillos.rewards import Term, make_terms
from skillos.skills import SkillRepo
from skillos.train.sharing import Shared

log = logging.getLogger(__name__)


@dataclass
class Rollout:
    records: list[Record] = field(default_factory=list)
    scores: list[dict[str, float | None]] = field(default_factory=list)
    """For each task, the score of each reward term."""

    @property
    def whole(self) -> bool:
        return not any(record.fault for record in self.records)


@dataclass
class Group:
    """Rollouts over the same tasks, whose rewards are compared with each other."""

    number: int
    rollouts: list[Rollout]
    episodes: int
    """How many the executor really played."""

    @property
    def usable(self) -> list[Rollout]:
        """A rollout that met a fault has no reward, and a lone survivor has none to be compared with."""
        whole = [rollout for rollout in self.rollouts if rollout.whole]
        return whole if len(whole) > 1 else []


class Rollouts:
    def __init__(self, config: Config, env: Env, models: Models) -> None:
        self.config, self.env, self.kit = config, env, Kit.of(env, models)
        self.executor, self.judge = make_executor(env, models), make_judge(env.prompts, models)
        self.terms: list[Term] = make_terms(models)
        self.groups = Groups(env.tasks("train"), config.grouping, config.seed)
        self.library = list(SkillRepo.load(config.train.library)) if config.train.library else []

    def numbers(self, step: int) -> range:
        """The groups of a step. Steps count from 1."""
        return range((step - 1) * self.config.train.groups, step * self.config.train.groups)

    def fresh_method(self) -> Method:
        """SkillOS on a repository of its own, which holds the starting library if there is one."""
        method = methods.make("skillos", self.kit)
        for skill in self.library:
            method.repo.change(None, skill)  # type: ignore[attr-defined]
        return method

    async def play(self, number: int, tick: Callable[[], None] = lambda: None) -> Group:
        """All the rollouts of one group, at once and with no barrier between them."""
        tasks = self.groups[number]
        shared = Shared(self.executor, self.judge, tasks[0], self.config.train.share_episodes)
        members = range(self.config.train.rollouts)
        rollouts = await together(self._rollout(tasks, shared, number, member, tick) for member in members)
        return Group(number, rollouts, shared.episodes)

    async def _rollout(
        self, tasks: Sequence[Task], shared: Shared, number: int, member: int, tick: Callable[[], None]
    ) -> Rollout:
        config = self.config
        seed = seeds.derive(config.seed, "rollout", number, member)
        luck = seeds.derive(config.seed, "executor", number, 0 if config.train.common_seeds else member)
        loop = Loop(self.fresh_method(), shared, shared.judge, seed, luck, retries=config.run.retries)
        records, scoring = [], []
        async with task_group() as judges:  # scored beside the next episode, not before it
            async for record in loop.run(tasks):
                records.append(record)
                tick()
                if any(record.fault for record in records):
                    break
                scoring.append(judges.create_task(self._score(record, seeds.derive(seed, record.position))))
        return Rollout(records, [task.result() for task in scoring])

    async def _score(self, record: Record, seed: int) -> dict[str, float | None]:
        try:
            with metering(record.usage):
                return {term.name: await term.score(record, seed) for term in self.terms}
        except Fault as fault:
            log.warning("task %s could not be scored: %s", record.task.id, fault)
            record.fault = str(fault) or "the reward could not be scored"
            return {}
