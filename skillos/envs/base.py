"""What an environment offers: tasks in splits, and a game for each."""

import asyncio
import inspect
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from pydantic import PositiveFloat, PositiveInt

from skillos.core import seeds
from skillos.core.progress import console
from skillos.envs import identity
from skillos.envs.game import Game, Task, Transcript, WatchedGame, followed, watched
from skillos.errors import Fault, InputError
from skillos.llm import Model
from skillos.llm.roles import Models
from skillos.skills import Edit, Skill, SkillRepo
from skillos.skills.calls import tagged_action

STOP_SECONDS = 5
"""How long a game may take to close when the run is being stopped."""


@dataclass(kw_only=True)
class Env(ABC):
    """A subclass's fields are its `env.*` keys. It reads data lazily, and a crash raises `Fault`."""

    split: str = "test"
    """The split that is evaluated."""
    max_turns: PositiveInt = 30
    """The executor's turns in one episode, at most."""
    step_timeout: PositiveFloat = 1800
    """Seconds that a game may take to start, answer or close, after which its episode is missing."""
    task_ids: Path | None = None
    """A folder of lists of task ids, such as `train.json` and `test.txt`, in place of the usual splits."""

    roles: ClassVar[Sequence[str]] = ()
    """The roles of the models that it needs, such as a simulated user. It finds them in `self.models`."""
    prompts: ClassVar[str] = "generic"
    """The folder of `executor.jinja` and `judge.jinja`: a shipped one's name, or a path."""
    about: ClassVar[str] = "An agent solves tasks by acting in a text environment."
    """One sentence for the prompts of methods."""
    tools: ClassVar[Mapping[str, str]] = {}
    """Each action verb, and how it is written."""
    calls_tools: ClassVar[bool] = False
    """Whether it opens a `ToolGame`, which the executor plays by native tool calls."""
    poses: ClassVar[bool] = False
    """Whether it implements `pose`, so that methods can train on tasks that a model has written."""
    changes: ClassVar[bool] = False
    """Whether its rules depend on a task's `era`."""
    playable: ClassVar[bool] = True
    """False where there are only transcripts, and `open` is never called."""
    queues: ClassVar[bool] = False
    """Whether `open` may wait for other games to end. It then sets its own time limit on starting."""

    @abstractmethod
    def tasks(self, split: str) -> list[Task]:
        """`train`, `val` and `test` never overlap; `all` is every task in file order."""

    @abstractmethod
    def open(self, task: Task) -> AbstractAsyncContextManager[Game]:
        """A game of `task`. One that has chance in it takes a second parameter, `seed`."""

    @property
    def action_form(self) -> tuple[str, str]:
        """What an executor writes before and after an action. Replay scores the action between them."""
        return "<action>", "</action>"

    @property
    def answer_form(self) -> str:
        """How the prompt asks for an answer, where that is not the template's own way."""
        return ""

    @property
    def has_chance(self) -> bool:
        return "seed" in inspect.signature(self.open).parameters

    def needs(self) -> Sequence[str]:
        """`roles`. Override this where they depend on the settings."""
        return self.roles

    def connect(self, models: Models) -> None:
        self.models: Mapping[str, Model] = models.of(self.needs())

    @asynccontextmanager
    async def play(self, task: Task, seed: int) -> AsyncIterator[Game]:
        """`open`, with a time limit on each call and a `Fault` for each failure of the machinery."""
        seeded = {"seed": seed} if self.has_chance else {}
        closing = asyncio.timeout(None)
        try:
            async with closing, AsyncExitStack() as stack:
                async with watched(None if self.queues else self.step_timeout):
                    game = await stack.enter_async_context(self.open(task, **seeded))
                seconds = self.step_timeout
                try:
                    yield WatchedGame(game, self.step_timeout)
                except asyncio.CancelledError:
                    seconds = STOP_SECONDS
                    raise
                finally:
                    closing.reschedule(asyncio.get_running_loop().time() + seconds)
        except TimeoutError:
            if closing.expired():
                raise Fault(f"the game did not close within {seconds:g} s") from None
            raise

    def digest(self, task: Task) -> str:
        """Identifies the task, whatever its place in the data. Tasks with equal digests are in one split.

        By default it is a hash of the text. Override this where different tasks have the same text.
        """
        return identity.digest(task.text)

    def background(self, task: Task) -> str:
        """Text that the executor sees at every turn, such as a schema. Retrieval never searches by it."""
        return ""

    def goal(self, task: Task) -> str:
        """Training never scores a skill on a task with the same goal as its source: a copy would win."""
        return " ".join(task.text.casefold().split())

    def solution(self, task: Task) -> Sequence[str] | None:
        """Actions that are known to solve the task, for replay. No method or prompt of a game sees them."""
        return None

    def correction(self, task: Task) -> str:
        """The right answer, in words. A method that builds its library reads it after a failed training task.

        Leave it empty where the game's own replies show what is right. It is never shown for a test task.
        """
        return ""

    async def transcript(self, task: Task) -> Transcript | None:
        """The task's solution, with what the game answers to each action. None unless it wins."""
        return await self.winning(task, self.solution(task))

    async def winning(self, task: Task, actions: Sequence[str] | None) -> Transcript | None:
        """The transcript of these actions, if they win."""
        transcript = await self.follow(task, actions) if actions else None
        return transcript if transcript and transcript.success else None

    async def check_solutions(self, split: str) -> None:
        """Refuse a split with no solution. A run that plays no game measures only their replay."""
        tasks = self.tasks(split)
        for task in tasks:
            transcript = await self.transcript(task)
            if transcript and transcript.success:
                return
        raise InputError(
            f"no game is played here, and none of the {len(tasks):,} tasks of '{split}' has a solution"
            " that wins, so there is nothing to measure"
        )

    async def follow(self, task: Task, actions: Sequence[str], seed: int = 0) -> Transcript:
        async with self.play(task, seed) as game:
            return await followed(game, actions)

    def stream(self, split: str, seed: int) -> list[Task]:
        """The tasks of one evaluation stream, in the order in which they arrive."""
        tasks = self.tasks(split)
        return seeds.rng(seed, "order").sample(tasks, len(tasks))

    def as_of(self, task: Task, position: int, length: int) -> Task:
        """The task as it is at this position of a stream. Where the rules change, this sets its `era`."""
        return task

    def placed(self, tasks: Sequence[Task]) -> list[Task]:
        return [self.as_of(task, position, len(tasks)) for position, task in enumerate(tasks)]

    def advice(self, actions: Sequence[str]) -> str:
        """The body of a skill that says to take these actions, for planted libraries."""
        return ", ".join(actions)

    def misleads(self, task: Task, skill: Skill) -> bool | None:
        """Whether following `skill` would fail `task`, where the environment can tell."""
        return None

    def read_action(self, answer: str) -> str | None:
        """The action in an executor's answer (its reply without thinking), or None if it holds none."""
        return tagged_action(answer)

    def pose(self, source: Task, text: str) -> Task:
        """A new task with this text, checked as `source` is. Only where `poses` is set."""
        raise NotImplementedError

    def example_skill(self, task: Task, seed: int) -> Skill | None:
        """A skill that shows a warm start the form to write in, with no hint of how to solve `task`."""
        return None

    def example_reply(self, task: Task, actions: Sequence[str], library: SkillRepo, seed: int) -> Edit | None:
        """In place of `example_skill`, where the example depends on the executor's `actions` or `library`."""
        return None

    def fetch(self) -> None:
        """Download and prepare the data, for `skillos data`. A second call finishes what the first left."""
        console.print("This environment has nothing to fetch.")

    async def close(self) -> None:  # noqa: B027
        """Release workers and files. The environment may be used again afterwards."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
