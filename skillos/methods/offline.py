"""Methods that build their library before the test, from training and validation tasks."""

import asyncio
import json
import logging
import shutil
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import Field

from skillos.agents import Context, Episode, Executor
from skillos.agents.replay import Replayer
from skillos.core import seeds
from skillos.core.concurrency import together
from skillos.core.faults import MissingBudget, retried
from skillos.core.files import write_text
from skillos.core.progress import console, progress
from skillos.envs import Env, Task, identity
from skillos.errors import Fault, InputError, Stopped
from skillos.llm.usage import metering
from skillos.methods.builder import beside
from skillos.methods.spending import BudgetSpent, CountedExecutor, Spending
from skillos.skills import Skill, SkillRepo
from skillos.skills.size_limit import to_evict
from skillos.stream.call_cache import CachedExecutor, CachedModels, CallCache
from skillos.stream.method import Kit, Method, given_library

log = logging.getLogger(__name__)

FORMAT = 1
T = TypeVar("T")
Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class Attempt:
    task: Task
    context: Context
    repeat: int = 0
    """Attempts at one task with the same number get the same random draws, to compare libraries fairly."""


@dataclass(frozen=True)
class Round:
    """One round of building, as `rounds.json` keeps it."""

    episodes: int
    tokens: int
    """Both are totals since the building began."""
    proposed: int
    accepted: int
    """Both count edits."""
    candidate: float | None
    """Validation success of the library that this round proposed, if it was validated."""
    kept: float | None
    """Validation success of the best library so far."""


@dataclass(frozen=True)
class BuildContext:
    """All that `prepare` may use. What goes through `kit.models` and `executor` is never paid for twice."""

    name: str
    """The method's name, for progress bars and messages."""
    train: list[Task]
    val: list[Task]
    """Both in a seeded random order, so that the first n are a sample."""
    kit: Kit
    executor: Executor
    pose: Callable[[Task, str], Task] | None
    """Makes a new task from a training task and a text, where the environment can check one."""
    goal: Callable[[Task], str]
    """The environment's `goal`."""
    replayer: Replayer | None
    folder: Path
    seed: int
    cache: CallCache
    spending: Spending
    counts: Counter[str] = field(default_factory=lambda: Counter(replies=0, malformed=0))
    rounds: list[Round] = field(default_factory=list)

    async def run(self, title: str, attempts: Sequence[Attempt]) -> list[Episode | None]:
        """The episode of each attempt, or None where a fault left it missing. May raise `BudgetSpent`."""
        self.spending.check_tokens()
        self.spending.reserve((each.task, each.context, self._seed(each)) for each in attempts)
        title, settings = f"{self.name}: {title}", self.kit.config
        places = asyncio.Semaphore(settings.executor.places)
        faults: list[tuple[Any, str]] = []
        missing = self.missing_budget(f"episodes of {title}", len(attempts))
        if missing.share * missing.total < 1:  # one fault would stop so small a batch, so count all so far
            missing = replace(missing, total=self.spending.episodes, missing=self.counts["missing"])

        async def play(attempt: Attempt) -> Episode | None:
            async with places:
                return await self._play(attempt, faults, missing)

        episodes = await each(title, play, attempts)
        # What follows is built without these, so a resumed run must go without them too.
        for mark, problem in faults:
            log.warning("%s: an episode is missing: %s", title, problem)
            self.cache.note(mark)
        self.counts.update(episodes=len(episodes), missing=episodes.count(None))
        self.spending.check_tokens()
        return episodes

    async def run_with(
        self, title: str, skills: Sequence[Skill], tasks: Sequence[Task], repeat: int = 0
    ) -> list[Episode | None]:
        """`run`, with all of `skills` in the prompt of every task."""
        context = Context.of(skills)
        return await self.run(title, [Attempt(task, context, repeat) for task in tasks])

    def end_round(
        self, proposed: int, accepted: int, candidate: float | None = None, kept: float | None = None
    ) -> None:
        """Record a `Round`. Call it before adopting the round's library, since it may raise `BudgetSpent`."""
        self.spending.check_tokens()
        episodes, tokens = self.spending.episodes, self.spending.tokens
        self.rounds.append(Round(episodes, tokens, proposed, accepted, candidate, kept))
        self.write_json("rounds.json", {"rounds": list(map(asdict, self.rounds))})
        edits = f", kept {accepted} of {proposed} edits" if proposed else ""
        score = "" if kept is None else f", validation {kept:.0%}"
        console.print(f"{self.name}: {episodes:,} episodes played{edits}{score}")

    def missing_budget(self, what: str, total: int) -> MissingBudget:
        return MissingBudget(what, total, self.kit.config.run.max_missing)

    @property
    def finished(self) -> bool:
        """A finished folder is never written again, since the user may have edited its skills."""
        return (self.folder / "counts.json").exists()

    def write(self, name: str, text: str) -> None:
        if not self.finished:
            write_text(self.folder / name, text)

    def remove(self, folder: str) -> None:
        if not self.finished:
            shutil.rmtree(self.folder / folder)

    def write_json(self, name: str, data: dict[str, Any]) -> None:
        self.write(name, json.dumps({"format": FORMAT, **data}) + "\n")

    def finish(self, library: SkillRepo) -> None:
        if not self.finished:
            library.save(self.folder / "skills")
        self.write_json(
            "counts.json", {**self.counts, "skills": len(library), "played": self.spending.episodes}
        )

    def _seed(self, attempt: Attempt) -> int:
        return seeds.derive(self.seed, "prepare", attempt.task.id, attempt.repeat)

    async def _play(
        self, attempt: Attempt, faults: list[tuple[Any, str]], missing: MissingBudget
    ) -> Episode | None:
        seed = self._seed(attempt)
        mark = ("missing", attempt.context.text, seed)
        if mark in self.cache:
            return None
        try:
            episode = await retried(
                lambda: self.executor.run(attempt.task, attempt.context, seed), self.kit.config.run.retries
            )
        except Fault as fault:
            faults.append((mark, str(fault)))
            missing.add(str(fault))
            return None
        if episode.outcome is None:
            raise InputError("building a library needs an executor that reports each episode's outcome")
        return episode


@dataclass(frozen=True)
class Corrected:
    """Adds the right answer to a failure's feedback. No writer could guess a house rule from "wrong"."""

    executor: Executor
    env: Env

    async def run(self, task: Task, context: Context, seed: int) -> Episode:
        episode = await self.executor.run(task, context, seed)
        if won(episode) or not (correction := self.env.correction(task)):
            return episode
        return replace(episode, feedback=f"{episode.feedback}\n{correction}".lstrip())


@dataclass
class OfflineMethod(Method, ABC):
    """A method whose library is built beforehand, and frozen for the test."""

    library: Path | None = None
    """A folder of skills to start from. It is only read."""

    roles: ClassVar = ("builder",)
    needs_play: ClassVar[bool] = True
    """Whether it can only be built where tasks are played, and not from logs or solutions."""

    def __post_init__(self) -> None:
        self.skills = list(given_library(self.kit, self.library)) if self.library else []

    @abstractmethod
    async def prepare(self, build: BuildContext) -> None:
        """Build the library. `self.skills` must always hold the best so far: the budget may end any step."""

    async def build_within_budget(self, build: BuildContext) -> None:
        try:
            await self.prepare(build)
        except BudgetSpent as limit:
            early = (
                "" if build.rounds[1:] or self.skills else ", before any edit was tried; use smaller rounds"
            )
            console.print(f"{build.name}: stopped by {limit}{early}")
        build.finish(repo_of(self.exported(), self.library))

    def within_limit(self, skills: Sequence[Skill]) -> list[Skill]:
        """`skills`, less those that `library.max_tokens` pushes out. The ones it already has go first."""
        ages = {skill: age for age, skill in enumerate(self.skills)}
        oldest_first = sorted(skills, key=lambda skill: ages.get(skill, len(ages)))
        evicted = set(to_evict(oldest_first, self.kit.config.library.max_tokens))
        return [skill for skill in skills if skill not in evicted]

    def exported(self) -> list[Skill]:
        """The skills to leave on disk."""
        return self.skills

    async def recall(self, task: Task, seed: int) -> Context:
        return Context.of(self.skills)

    def plant(self, skills: Sequence[Skill]) -> None:
        self.skills = beside(self.skills, skills)

    def repository(self) -> SkillRepo:
        return SkillRepo(self.skills)

    def state(self) -> dict[str, Any]:
        return {"skills": [asdict(skill) for skill in self.skills]}

    def restore(self, state: dict[str, Any]) -> None:
        self.skills = [Skill(**fields) for fields in state["skills"]]


def repo_of(skills: Iterable[Skill], source: Path | None = None) -> SkillRepo:
    """A repository of `skills`. Those that came from `source` keep their scripts and notes when saved."""
    repo, wanted = SkillRepo.load(source) if source else SkillRepo(), {skill.name: skill for skill in skills}
    for name in sorted({*wanted, *(skill.name for skill in repo)}):
        repo.change(repo.get(name), wanted.get(name))
    return repo


async def each(title: str, work: Callable[[Any], Awaitable[T]], items: Sequence[Any]) -> list[T]:
    """`work` on all of `items` at once, under a progress bar."""

    async def one(item: Any) -> T:
        result = await work(item)
        advance()
        return result

    with progress(title, len(items)) as advance:
        return await together(map(one, items))


def won(episode: Episode | None) -> bool:
    return bool(episode and episode.outcome and episode.outcome.success)


def result(episode: Episode) -> str:
    return "success" if won(episode) else "failure"


def account(episode: Episode) -> str:
    """A training episode as a builder reads it."""
    return f"Task: {episode.task.text}\n{episode.trajectory}\nResult: {result(episode)}"


def success(episodes: Iterable[Episode | None]) -> float:
    """The share of successes among the episodes that are not missing."""
    return fmean([won(episode) for episode in episodes if episode] or [0])


def gain(new: Sequence[Episode | None], old: Sequence[Episode | None]) -> int:
    """Successes gained, over the tasks that are missing on neither side."""
    return sum(won(a) - won(b) for a, b in zip(new, old, strict=True) if a and b)


async def prepare(
    method: OfflineMethod,
    env: Env,
    executor: Executor,
    folder: Path,
    seed: int,
    elsewhere: Sequence[Task] = (),
    replayer: Replayer | None = None,
) -> None:
    """Let `method` build its library. Calling again with `folder` resumes.

    `elsewhere` has the tasks of other benchmarks on which the library will be tested.
    """
    tested = {*env.tasks("test"), *env.tasks(env.split)}
    if stems := {identity.stem(task.text) for task in elsewhere}:
        tested |= {
            task for task in (*env.tasks("train"), *env.tasks("val")) if identity.stem(task.text) in stems
        }
    train, val = (_untested(env, split, tested, seed) for split in ("train", "val"))
    cache = CallCache(folder / "memo.jsonl")
    kit = replace(method.kit, models=CachedModels(method.kit.models, cache))
    spending = Spending(kit.config.eval.build_episodes, kit.config.eval.build_tokens)
    build = BuildContext(
        name=type(method).__name__.lower(),
        train=train,
        val=val,
        kit=kit,
        executor=CountedExecutor(Corrected(CachedExecutor(executor, cache), env), spending),
        pose=env.pose if env.poses else None,
        goal=env.goal,
        replayer=replayer,
        folder=folder,
        seed=seed,
        cache=cache,
        spending=spending,
    )
    try:
        with metering(spending.meter):
            await method.build_within_budget(build)
    except Fault as fault:
        raise Stopped(f"building the library in {folder}: {fault}") from None


def _untested(env: Env, split: str, tested: set[Task], seed: int) -> list[Task]:
    tasks = [task for task in env.tasks(split) if task not in tested]
    if not tasks:
        raise InputError(
            f"building a library needs untested {split} tasks; env.split={env.split} leaves none"
        )
    return seeds.rng(seed, "prepare", split).sample(tasks, len(tasks))
