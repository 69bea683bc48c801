"""`train.estimator=branch`: compare several curations of one episode, then go on from one of them.

A curation's reward is what it gains over no edit, on tasks like those that the stream has still to show. It
looks only one edit ahead, unlike the paper's return, but every curation gets a comparison of its own.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from skillos.agents import Context
from skillos.core import seeds
from skillos.core.concurrency import task_group, together
from skillos.envs import Task
from skillos.methods.skillos import SkillOS
from skillos.rewards import Term
from skillos.stream.loop import Loop
from skillos.stream.probes import Comparison, Probe, Prober
from skillos.stream.records import ProbeResult, Record
from skillos.train.estimators.base import Cost, Estimator
from skillos.train.groups import Group, Rollout, Scores
from skillos.train.player import Player

POOL = 60
"""Tasks that stand for a stream's future. Each is recalled for under every curation, and few are played."""


@dataclass(frozen=True)
class Played:
    record: Record
    scores: Scores


class Branches(Estimator):
    """Each point of a stream is a group of its own, whose rollouts are one curation long."""

    name, keys = "branch", (*Estimator.keys, "probes")

    def __init__(self, player: Player) -> None:
        super().__init__(player)
        self._own = [term for term in self.terms if not term.delay]
        self._probed = [term for term in self.probed(self.terms) if term.weight]
        self._plays_probes = any(term.name != "replay" for term in self._probed)
        self.terms = [*self._probed, *self._own]

    @classmethod
    def probed(cls, terms: Sequence[Term]) -> list[Term]:
        return [term for term in terms if term.delay]

    def cost(self, number: int) -> Cost:
        train, tasks = self.config.train, len(self.player.groups[number])
        episodes = tasks * (1 + train.probes), tasks * (1 + train.probes * (train.rollouts + 1))
        return Cost(tasks * train.rollouts, episodes, tasks)

    async def compare(self, number: int, tick: Callable[[], None]) -> list[Group]:
        seed, method = seeds.derive(self.config.seed, "branch", number), self.player.started(number)
        prober, decisions = self._prober(method, seed), []
        async with task_group() as probing:  # the stream goes on while its curations are scored
            for position, task in enumerate(self.player.env.placed(self.player.groups[number])):
                forks, records = await self._curate(method, Record(position, task), seed)
                decisions.append(probing.create_task(self._decide(number, prober, [method, *forks], records)))
                # At random, so that the stream is one that the curator would have made by itself.
                method = seeds.rng(seed, "go on", position).choice(forks)
                for _ in forks:
                    tick()
        return [decision.result() for decision in decisions]

    def pool(self, number: int, position: int) -> list[Task]:
        """Unseen tasks of all the stream's families, each in its share of the stream.

        None has the goal of the task just read, or copying its solution would be rewarded. The draw is the
        same at every position, so that outcomes can be reused.
        """
        env, stream = self.player.env, self.player.groups[number]
        rng, each = seeds.rng(self.config.seed, "pool", number), math.ceil(POOL / len(stream))
        drawn: dict[Task, None] = {}
        for task in stream:
            related = self.player.groups.related(number, task)
            shuffled = rng.sample(related, min(len(related), each + len(drawn)))
            drawn |= dict.fromkeys([other for other in shuffled if other not in drawn][:each])
        shown, goal = stream[: position + 1], env.goal(stream[position])
        # They follow the rules that the curator has just seen, since it cannot know of a change to come.
        return [env.as_of(t, position, len(stream)) for t in drawn if t not in shown and env.goal(t) != goal]

    async def _curate(
        self, method: SkillOS, episode: Record, seed: int
    ) -> tuple[list[SkillOS], list[Record]]:
        """Play one task, and let the curator edit several forks of the library after it."""
        await self._loop(method, seed).attempt(episode)
        forks = [method.fork() for _ in range(self.config.train.rollouts)]
        records = [replace(episode, usage={}, exchanges=list(episode.exchanges)) for _ in forks]
        records[0].usage = episode.usage
        await together(
            self._loop(fork, seeds.derive(seed, member)).learn(record)
            for member, (fork, record) in enumerate(zip(forks, records, strict=True))
        )
        return forks, records

    async def _decide(
        self, number: int, prober: Prober[Played], candidates: Sequence[SkillOS], records: Sequence[Record]
    ) -> Group:
        """Score the curations of one episode. The first candidate is the library with no edit."""
        first = records[0]
        seed = seeds.derive(self.config.seed, "decision", number, first.position)
        own = await together(
            self.player.score(r, self._own, seeds.derive(seed, n)) for n, r in enumerate(records)
        )
        found = Comparison[Played](0, [[] for _ in candidates], [])

        async def probe(_: Record) -> None:
            nonlocal found
            pool = self.pool(number, first.position) if self._probed else []
            found = await prober.compare(candidates, pool, self.config.train.probes, seed)

        # The first curation is charged for the probes' tokens. A fault in recall spoils every curation.
        await self._loop(candidates[0], seed).guarded(
            probe, probing := Record(0, first.task, usage=first.usage)
        )
        unedited, *edited = found.probes
        for record, probes in zip(records, edited, strict=True):
            faults = [record.fault, probing.fault, *(probe.outcome.record.fault for probe in probes)]
            record.fault = next(filter(None, faults), None)
            record.probes = list(map(_result, probes, unedited))
        gains = {term.name: _gains(found, term.name) for term in self._probed}
        rollouts = [
            Rollout([record], [own[member] | {name: values[member] for name, values in gains.items()}])
            for member, record in enumerate(records)
        ]
        episodes = [record.episode for record in (first, *(played.record for played in found.fresh))]
        return Group(number, rollouts, sum(episode.played for episode in episodes if episode))

    def _prober(self, method: SkillOS, seed: int) -> Prober[Played]:
        async def play(task: Task, context: Context, seed: int) -> Played:
            record = Record(1, task, context)  # not a stream's first task, which has no task reward
            if self._plays_probes:
                await self._loop(method, seed).play(record)
            return Played(record, await self.player.score(record, self._probed, seed))

        replayer = None if self._plays_probes else self.player.replayer
        return Prober(play, seed, replayer.solution if replayer else None)

    def _loop(self, method: SkillOS, seed: int) -> Loop:
        return Loop(
            method, self.player.executor, self.player.judge, seed, seed, retries=self.config.run.retries
        )


def _gains(found: Comparison[Played], term: str) -> list[float]:
    unedited, *edited = found.values(lambda played: played.scores.get(term))
    return [value - unedited for value in edited]


def _result(probe: Probe[Played], unedited: Probe[Played]) -> ProbeResult:
    recalled = tuple(skill.name for skill in probe.context.skills)
    return ProbeResult(probe.task.text[:200], recalled, probe.outcome.scores, unedited.outcome.scores)
