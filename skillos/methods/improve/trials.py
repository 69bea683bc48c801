"""Whether an edit beats no edit: both play tasks that it touches, a few at first and more if it leads.

With several skills in a prompt, a new one touches most tasks and helps few, so a random sample would seldom
show its use. It is tried on the tasks that it seems meant for, and then on a few at random for harm.
"""

import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, zip_longest
from typing import TypeVar

from pydantic import TypeAdapter

from skillos.agents import Context, Episode
from skillos.agents.replay import Replay, Replayer
from skillos.core import seeds
from skillos.core.faults import retried
from skillos.envs import Task
from skillos.errors import Fault, InputError
from skillos.methods.offline import BuildContext, won
from skillos.methods.skillos import SkillOS
from skillos.skills import Edit, Skill
from skillos.skills.bm25 import Index
from skillos.stream.method import Method
from skillos.stream.probes import Prober

T = TypeVar("T")

FIRST_PROBES, RANDOM_PROBES = 2, 4
TO_ADD, TO_REMOVE = 1.4, 1.7
"""The lead that an edit needs, in standard errors: two wins and no loss to add a skill, three to drop one.

These are no tests of significance. They spare episodes, and the held-out test has the last word.
"""
SELDOM = 1 / 4
"""The share of its tasks that a skill may win, and still be dropped for a lead of any size."""

_replays: TypeAdapter[Replay | None] = TypeAdapter(Replay | None)


class Candidate(Method):
    """A library as some edits would leave it. It remembers what each task recalls."""

    def __init__(self, library: SkillOS, edits: tuple[Edit, ...] = (), reply: str = "") -> None:
        self.kit, self.library, self.edits, self.reply = library.kit, library, edits, reply
        self.skills: frozenset[Skill] = frozenset(library.repo.oldest_first())
        self._recalled: dict[Task, Context] = {}

    async def recall(self, task: Task, seed: int) -> Context:
        if task not in self._recalled:
            self._recalled[task] = await self.library.recall(task, seed)
        return self._recalled[task]

    @property
    def only_deletes(self) -> bool:
        return not any(edit.after for edit in self.edits)

    def has_won(self, evidence: "Evidence", is_all: bool) -> bool:
        """`is_all` says that no more probes will come. Any lead then removes a skill that seldom wins."""
        if not self.only_deletes:
            return evidence.lead >= TO_ADD
        if evidence.wins_before > SELDOM * len(evidence.probes):
            return is_all and evidence.lead >= TO_REMOVE
        return evidence.gain > 0 if is_all else evidence.lead >= TO_REMOVE

    def may_still_win(self, evidence: "Evidence") -> bool:
        """New text is cheap to propose again. A deletion is not, so it stays in while half its tasks fail."""
        mostly_fails = 2 * evidence.wins_before <= len(evidence.probes)
        return evidence.gain > 0 or (self.only_deletes and mostly_fails)


@dataclass(frozen=True)
class Paired:
    """One task's score without the edit and with it."""

    task: str
    before: float
    after: float


@dataclass(frozen=True)
class Evidence:
    probes: list[Paired]

    @property
    def gain(self) -> float:
        return sum(probe.after - probe.before for probe in self.probes) / max(len(self.probes), 1)

    @property
    def wins_before(self) -> int:
        """Replay's scores are negative, and have no wins or losses, so they all count."""
        return sum(probe.before != 0 for probe in self.probes)

    @property
    def lead(self) -> float:
        """The gain in standard errors. For wins and losses, this is the statistic of the sign test."""
        changes = [probe.after - probe.before for probe in self.probes]
        return sum(changes) / (math.hypot(*changes) or 1)


class Trials:
    def __init__(self, build: BuildContext, pool: Sequence[Task], most_probes: int) -> None:
        self._build, self._pool, self._most = build, pool, most_probes
        self._goal = cache(build.goal)
        self._index = Index({str(number): task.text for number, task in enumerate(pool)})
        self._failed: dict[Task, set[str]] = {}
        """By task, the recalled texts with which it has failed."""
        self._missing = build.missing_budget("episodes of the search", len(pool))
        self._replayer: Replayer | None = None
        """Set once an episode turns out to be a log or a solution, which no skill can change."""
        self._prober = Prober(self._score, build.seed, self._can_score)

    async def episode(self, task: Task, context: Context) -> Episode | None:
        """None if it is missing. A task has one seed, so libraries that agree on it share its episode."""
        build, seed = self._build, seeds.derive(self._build.seed, "improve", task.id)
        episode = await self._guarded(task, context, lambda: build.executor.run(task, context, seed))
        if episode is None or episode.stop == "overflow":
            return None
        if episode.outcome is None:
            raise InputError("improve needs an executor that reports each episode's outcome")
        if not episode.played:
            self._replayer = build.replayer
        elif not won(episode):
            self._failed.setdefault(task, set()).add(context.text)
        return episode

    async def best_of(
        self, candidates: list[Candidate], unedited: Candidate, source: Task
    ) -> tuple[Candidate, Evidence] | None:
        """The candidate that wins where it should, unless it loses elsewhere. The evidence has both."""
        found = await self._leader(candidates, unedited, source)
        if not found or found[0].only_deletes:
            return found
        leader, near = found
        probed = {probe.task for probe in near.probes}
        others = [task for task in self._pool if task.text not in probed and self._is_fair(task, source)]
        at_random = await self._evidence(leader, unedited, others, RANDOM_PROBES)
        return (leader, Evidence(near.probes + at_random.probes)) if at_random.gain >= 0 else None

    async def failed_with(self, candidate: Candidate) -> set[Task]:
        """The tasks that are known to fail with what they recall from it."""
        recalled = {task: await candidate.recall(task, self._build.seed) for task in self._failed}
        return {task for task, context in recalled.items() if context.text in self._failed[task]}

    async def _leader(
        self, candidates: list[Candidate], unedited: Candidate, source: Task
    ) -> tuple[Candidate, Evidence] | None:
        """Each round doubles the probes, and halves the candidates that are still ahead."""
        count = min(FIRST_PROBES, self._most)
        while candidates:
            tried = []
            for each in candidates:  # in turn, so that a budget ends at the same episode however fast each is
                tasks = await self._at_stake(each, unedited, source, count)
                tried.append((each, await self._evidence(each, unedited, tasks, count)))
            hopeful = [(each, evidence) for each, evidence in tried if each.may_still_win(evidence)]
            ahead = sorted(hopeful, key=lambda pair: -pair[1].gain)
            convincing = [pair for pair in ahead if pair[0].has_won(pair[1], is_all=count == self._most)]
            if convincing or count == self._most:
                return next(iter(convincing), None)
            candidates = [each for each, _ in ahead[: math.ceil(len(ahead) / 2)]]
            count = min(2 * count, self._most)
        return None

    async def _at_stake(self, edited: Candidate, unedited: Candidate, source: Task, count: int) -> list[Task]:
        """The touched tasks nearest to each changed skill and to the source. For a deletion, its own."""
        seed, gone = self._build.seed, unedited.skills - edited.skills
        if edited.only_deletes:  # BM25's weights shift too, and the tasks that this reorders are only noise
            fair = [task for task in self._pool if self._is_fair(task, source)]
            return [task for task in fair if gone & set((await unedited.recall(task, seed)).skills)]
        added = sorted(skill.description for skill in edited.skills - unedited.skills)
        removed = sorted(skill.description for skill in gone)
        found: list[Task] = []
        # The source alone can mislead: its rarest word, such as a name, may be no part of the lesson.
        for task in self._nearest_first([*added, *removed, source.text]):
            if len(found) == count:
                break
            is_touched = (await edited.recall(task, seed)).text != (await unedited.recall(task, seed)).text
            if is_touched and self._is_fair(task, source) and await self._can_score(task):
                found.append(task)
        return found

    def _nearest_first(self, texts: Sequence[str]) -> list[Task]:
        """The pool, by the words that it shares with each of `texts` in turn."""
        rankings = [self._index.search(text, len(self._pool)) for text in texts]
        matches = [self._pool[int(match[0])] for match in chain(*zip_longest(*rankings)) if match]
        return list(dict.fromkeys([*matches, *self._pool]))

    def _is_fair(self, probe: Task, source: Task) -> bool:
        """On a task with the same goal as the source, copying the answer would win."""
        return self._goal(probe) != self._goal(source)

    async def _evidence(
        self, edited: Candidate, unedited: Candidate, tasks: list[Task], count: int
    ) -> Evidence:
        """From up to `count` of `tasks`, drawn at random among those that the edit touches."""
        comparison = await self._prober.compare([unedited, edited], tasks, count, self._build.seed)
        probes = [
            Paired(old.task.text, old.outcome, new.outcome)
            for old, new in zip(*comparison.probes, strict=True)
            if old.outcome is not None and new.outcome is not None
        ]
        return Evidence(probes)

    async def _can_score(self, task: Task) -> bool:
        return not self._replayer or bool(await self._replayer.solution(task))

    async def _score(self, task: Task, context: Context, seed: int) -> float | None:
        episode, replayer = await self.episode(task, context), self._replayer
        if not (episode and replayer):
            return float(won(episode)) if episode else None
        question, paid = ("replay", task.id, context.text), self._build.cache
        replay = await self._guarded(
            task, context, lambda: paid.once(question, lambda: replayer(task, context), _replays)
        )
        return replay.score if replay else None

    async def _guarded(self, task: Task, context: Context, work: Callable[[], Awaitable[T]]) -> T | None:
        """The search goes on without a task that keeps meeting a fault, so a resumed one must do so too."""
        mark = ("missing", task.id, context.text)
        if mark in self._build.cache:
            return None
        try:
            return await retried(work, self._build.kit.config.run.retries)
        except Fault as fault:
            self._missing.add(str(fault))
            self._build.cache.note(mark)
            self._build.counts.update(missing=1)
            return None
