"""What an environment offers: tasks in splits, and a game for each."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import ClassVar, Protocol, Self

from pydantic import PositiveInt

from skillos import seeds
from skillos.envs import identity
from skillos.progress import console
from skillos.skills import Skill
from skillos.skills.calls import tagged_action


@dataclass(frozen=True)
class Task:
    """All that a method may know of a task. Its answer stays in the environment."""

    id: str
    text: str
    family: str = ""
    difficulty: float | None = None


@dataclass(frozen=True)
class Observation:
    text: str
    actions: tuple[str, ...] = ()
    done: bool = False
    score: float = 0.0
    success: bool = False
    free_text: bool = False
    """Whether actions beyond those listed are allowed too, as a search is."""


class Game(Protocol):
    async def reset(self) -> Observation: ...

    async def step(self, action: str) -> Observation: ...


@dataclass(kw_only=True)
class Env(ABC):
    """A subclass's fields are its `env.*` keys. It reads data lazily, and a crash raises `Fault`."""

    split: str = "test"
    """The split that is evaluated."""
    max_turns: PositiveInt = 30

    prompts: ClassVar[str] = "generic"
    """The folder of `executor.jinja` and `judge.jinja`: a shipped one's name, or a path."""
    about: ClassVar[str] = "An agent solves tasks by acting in a text environment."
    """One sentence for the prompts of methods."""
    tools: ClassVar[Mapping[str, str]] = {}
    """Each action verb, and how it is written."""
    poses: ClassVar[bool] = False
    """Whether it can pose and check tasks that a model has written."""

    @abstractmethod
    def tasks(self, split: str) -> list[Task]:
        """`train`, `val` and `test` never overlap; `all` is every task in file order."""

    @abstractmethod
    def open(self, task: Task) -> AbstractAsyncContextManager[Game]: ...

    def digest(self, task: Task) -> str:
        """What the task is, wherever it stands in the data. Tasks with one digest never stand in two splits.

        By default that is its text. Override this where one text stands for several tasks.
        """
        return identity.digest(task.text)

    def stream(self, split: str, seed: int) -> list[Task]:
        """The tasks of one evaluation stream, in the order in which they arrive."""
        tasks = self.tasks(split)
        return seeds.rng(seed, "order").sample(tasks, len(tasks))

    def read_action(self, answer: str) -> str | None:
        """The action in an executor's answer (its reply without thinking), or None if it holds none."""
        return tagged_action(answer)

    def pose(self, source: Task, text: str) -> Task:
        """A new task with this text, checked as `source` is. Only where `poses` is set."""
        raise NotImplementedError

    def example_skill(self, task: Task, seed: int) -> Skill | None:
        """A skill that shows a warm start the form to write in, with no hint of how to solve `task`."""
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
