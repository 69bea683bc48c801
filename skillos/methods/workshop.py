"""Where a method builds its library before the test: training and validation tasks, and a way to run them."""

import asyncio
import json
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from skillos import seeds
from skillos.agents import Context, Episode, Executor
from skillos.envs import Env, Task
from skillos.errors import Fault, InputError, Stopped
from skillos.files import write_text
from skillos.methods.base import Kit, Method
from skillos.methods.loop import together
from skillos.methods.memo import Memo, MemoExecutor, MemoModels
from skillos.progress import progress
from skillos.skills import Skill

log = logging.getLogger(__name__)

FORMAT = 1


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
        replicas = settings.executor.base_url if isinstance(settings.executor.base_url, list) else [None]
        places = asyncio.Semaphore(settings.executor.concurrency * len(replicas))
        faults: list[tuple[Any, str]] = []

        async def play(attempt: Attempt) -> Episode | None:
            async with places:
                episode = await self._play(attempt, faults)
            if len(faults) > settings.run.max_missing * len(attempts):
                raise Stopped(
                    f"{title}: {len(faults)} of {len(attempts)} episodes are missing: {faults[-1][1]}"
                )
            advance()
            return episode

        with progress(title, len(attempts)) as advance:
            episodes = await together(map(play, attempts))
        # What follows is built without these, so a resumed run must go without them too.
        for mark, problem in faults:
            log.warning("%s: an episode is missing: %s", title, problem)
            self.memo.note(mark)
        self.counts.update(episodes=len(episodes), missing=episodes.count(None))
        return episodes

    def write(self, name: str, text: str) -> None:
        """A finished folder is the user's, who may have edited its skills since."""
        if not (self.folder / "counts.json").exists():
            write_text(self.folder / name, text)

    def write_json(self, name: str, data: dict[str, Any]) -> None:
        self.write(name, json.dumps({"format": FORMAT, **data}, indent=1) + "\n")

    def finish(self, library: Iterable[Skill]) -> None:
        (self.folder / "skills").mkdir(parents=True, exist_ok=True)
        for skill in (skills := list(library)):
            self.write(f"skills/{skill.name}/SKILL.md", skill.text)
        self.write_json("counts.json", {**self.counts, "skills": len(skills)})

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
            f"building a library needs {split} tasks that are not tested, and env.split={env.split} leaves none"
        )
    return seeds.rng(seed, "prepare", split).sample(tasks, len(tasks))
