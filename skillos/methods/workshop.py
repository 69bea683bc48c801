"""Where a method builds its library before the test: training and validation tasks, and a way to run them."""

import asyncio
import json
import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, TypeVar

from pydantic import Field

from skillos import seeds
from skillos.agents import Context, Episode, Executor
from skillos.envs import Env, Task
from skillos.errors import Fault, InputError, Stopped
from skillos.files import write_text
from skillos.methods.base import Kit, Method
from skillos.methods.loop import together
from skillos.methods.memo import Memo, MemoExecutor, MemoModels
from skillos.progress import progress
from skillos.skills import Skill, SkillRepo

log = logging.getLogger(__name__)

FORMAT = 1
T = TypeVar("T")
Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class Attempt:
    task: Task
    context: Context
    repeat: int = 0
    """Attempts at one task with the same number meet the same luck, so that libraries compare fairly."""


@dataclass(frozen=True)
class Workshop:
    """All that `prepare` may use. What goes through `kit.models` and `executor` is never paid for twice."""

    train: list[Task]
    val: list[Task]
    """Both in a seeded random order, so that the first n are a sample."""
    kit: Kit
    executor: Executor
    pose: Callable[[Task, str], Task] | None
    """Makes a new task from a training task and a text, where the environment can check one."""
    folder: Path
    seed: int
    memo: Memo
    counts: Counter[str] = field(default_factory=lambda: Counter(replies=0, malformed=0))

    async def run(self, title: str, attempts: Sequence[Attempt]) -> list[Episode | None]:
        """The episode of each attempt, or None where a fault left it missing."""
        settings = self.kit.config
        places = asyncio.Semaphore(settings.executor.places)
        faults: list[tuple[Any, str]] = []

        async def play(attempt: Attempt) -> Episode | None:
            async with places:
                episode = await self._play(attempt, faults)
            if len(faults) > settings.run.max_missing * len(attempts):
                raise Stopped(
                    f"{title}: {len(faults)} of {len(attempts)} episodes are missing: {faults[-1][1]}"
                )
            return episode

        episodes = await each(title, play, attempts)
        # What follows is built without these, so a resumed run must go without them too.
        for mark, problem in faults:
            log.warning("%s: an episode is missing: %s", title, problem)
            self.memo.note(mark)
        self.counts.update(episodes=len(episodes), missing=episodes.count(None))
        return episodes

    @property
    def finished(self) -> bool:
        """The folder is then the user's, who may have edited its skills, and is not written again."""
        return (self.folder / "counts.json").exists()

    def write(self, name: str, text: str) -> None:
        if not self.finished:
            write_text(self.folder / name, text)

    def write_json(self, name: str, data: dict[str, Any]) -> None:
        self.write(name, json.dumps({"format": FORMAT, **data}) + "\n")

    def finish(self, library: SkillRepo) -> None:
        if not self.finished:
            library.save(self.folder / "skills")
        self.write_json("counts.json", {**self.counts, "skills": len(library)})

    async def _play(self, attempt: Attempt, faults: list[tuple[Any, str]]) -> Episode | None:
        seed = seeds.derive(self.seed, "prepare", attempt.task.id, attempt.repeat)
        mark = ("missing", attempt.context.text, seed)
        if mark in self.memo:
            return None
        for _ in range(self.kit.config.run.retries + 1):
            try:
                episode = await self.executor.run(attempt.task, attempt.context, seed)
            except Fault as fault:
                problem = str(fault) or type(fault).__name__
                continue
            if episode.outcome is None:
                raise InputError("building a library needs an executor that reports each episode's outcome")
            return episode
        faults.append((mark, problem))
        return None


@dataclass
class Prepared(Method, ABC):
    """A method whose library is built beforehand, and frozen for the test."""

    def __post_init__(self) -> None:
        self.skills: list[Skill] = []

    @abstractmethod
    async def prepare(self, shop: Workshop) -> SkillRepo:
        """Build the library, and return it as it is to be left on disk."""

    def state(self) -> dict[str, Any]:
        return {"skills": [asdict(skill) for skill in self.skills]}

    def restore(self, state: dict[str, Any]) -> None:
        self.skills = [Skill(**fields) for fields in state["skills"]]


def repo_of(skills: Iterable[Skill], source: Path | None = None) -> SkillRepo:
    """Saving it takes along the scripts and notes beside any of `skills` that came from `source`."""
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


def success(episodes: Iterable[Episode | None]) -> float:
    """The share of successes among the episodes that are not missing."""
    return fmean([won(episode) for episode in episodes if episode] or [0])


def gain(new: Sequence[Episode | None], old: Sequence[Episode | None]) -> int:
    """Successes gained, over the tasks that are missing on neither side."""
    return sum(won(a) - won(b) for a, b in zip(new, old, strict=True) if a and b)


async def prepare(method: Method, env: Env, executor: Executor, folder: Path, seed: int) -> None:
    """Let `method` build its library, if it is one that does. Calling again with `folder` resumes."""
    if not hasattr(method, "prepare"):
        return
    tested = {*env.tasks("test"), *env.tasks(env.split)}
    train, val = (_untested(env, split, tested, seed) for split in ("train", "val"))
    memo = Memo(folder / "memo.jsonl")
    kit = replace(method.kit, models=MemoModels(method.kit.models, memo))
    shop = Workshop(
        train, val, kit, MemoExecutor(executor, memo), env.pose if env.poses else None, folder, seed, memo
    )
    try:
        shop.finish(await method.prepare(shop))
    except Fault as fault:
        raise Stopped(f"building the library in {folder}: {fault}") from None


def _untested(env: Env, split: str, tested: set[Task], seed: int) -> list[Task]:
    tasks = [task for task in env.tasks(split) if task not in tested]
    if not tasks:
        raise InputError(
            f"building a library needs untested {split} tasks; env.split={env.split} leaves none"
        )
    return seeds.rng(seed, "prepare", split).sample(tasks, len(tasks))
