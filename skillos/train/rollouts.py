"""Play a step's groups: each rollout is the stream loop over the group's tasks, on its own repository."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from skillos import methods, seeds
from skillos.agents.executor import Recorded, make_executor
from skillos.agents.judges import make_judge
from skillos.agents.replay import make_replayer
from skillos.config import Config
from skillos.envs import Env, Task
from skillos.errors import Fault
from skillos.grouping import Groups
from skillos.llm.roles import Models
from skillos.llm.usage import metering
from skillos.methods import Kit
from skillos.methods.loop import Loop, task_group, together
from skillos.methods.records import Record
from skillos.methods.skillos import SkillOS
from skillos.rewards import Term, make_terms
from skillos.rewards.replay import ReplayGain
from skillos.skills import SkillRepo
from skillos.train.sharing import Shared

log = logging.getLogger(__name__)

Scores = dict[str, float | None]
"""The score of each reward term, by its name."""


@dataclass
class Rollout:
    records: list[Record] = field(default_factory=list)
    scores: list[Scores] = field(default_factory=list)
    """Task by task."""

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
    """The paper's estimator: a group is played several times, and whole streams are compared."""

    def __init__(self, config: Config, env: Env, models: Models) -> None:
        self.config, self.env, self.kit = config, env, Kit.of(env, models)
        self.executor, self.judge = make_executor(env, models), make_judge(env.prompts, models)
        self.plays = not isinstance(self.executor, Recorded)
        self.replayer = make_replayer(env, models)
        self._replay = ReplayGain(self.replayer) if self.replayer and config.rewards.replay else None
        self.terms: list[Term] = make_terms(models, self._replay)
        self.groups = Groups(env.tasks("train"), config.grouping, config.seed)
        self.library = list(SkillRepo.load(config.train.library)) if config.train.library else []

    def numbers(self, step: int) -> range:
        """The groups of a step. Steps count from 1."""
        return range((step - 1) * self.config.train.groups, step * self.config.train.groups)

    def fresh_method(self, name: str = "skillos") -> Any:
        """A method of its own. SkillOS's repository holds the starting library, if there is one."""
        method = methods.make(name, self.kit)
        if isinstance(method, SkillOS):
            for skill in self.library:
                method.repo.change(None, skill)
        return method

    async def step(self, numbers: Iterable[int], tick: Callable[[], None] = lambda: None) -> list[Group]:
        """Play the numbered groups at once."""
        played = await together(self.compare(number, tick) for number in numbers)
        if self._replay:
            self._replay.forget()
        return [group for groups in played for group in groups]

    async def compare(self, number: int, tick: Callable[[], None] = lambda: None) -> list[Group]:
        """All the comparisons that one group of tasks gives."""
        return [await self.play(number, tick)]

    async def play(self, number: int, tick: Callable[[], None] = lambda: None) -> Group:
        """All the rollouts of one group, at once and with no barrier between them."""
        tasks = self.groups[number]
        shared = Shared(self.executor, self.judge, tasks[0], self.config.train.share_episodes)
        members = range(self.config.train.rollouts)
        rollouts = await together(self._rollout(tasks, shared, number, member, tick) for member in members)
        return Group(number, rollouts, shared.episodes if self.plays else 0)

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
                scoring.append(
                    judges.create_task(self.score(record, self.terms, seeds.derive(seed, record.position)))
                )
        return Rollout(records, [task.result() for task in scoring])

    async def score(self, record: Record, terms: Sequence[Term], seed: int) -> Scores:
        if record.fault:
            return {}
        try:
            with metering(record.usage):
                return {term.name: await term.score(record, seed) for term in terms}
        except Fault as fault:
            log.warning("task %s could not be scored: %s", record.task.id, fault)
            record.fault = str(fault) or "the reward could not be scored"
            return {}
