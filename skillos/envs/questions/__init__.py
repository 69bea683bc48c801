"""Tasks of one turn: a question, a reply and a grader. Mathematics, science and the user's own table."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from pydantic import PositiveFloat, PositiveInt

from skillos import plugins
from skillos.envs.base import Env, Game, Observation, Task
from skillos.envs.questions.answers import boxed, letter, plain, same_text
from skillos.envs.questions.table import SPLITS, Question, QuestionTable
from skillos.envs.workers import Pool
from skillos.errors import InputError, unknown
from skillos.progress import console

MAX_MATH_CHARS = 2000
"""A longer box is a runaway reply, on which the parser would only time out."""

Referee = Callable[[str, str, str], Awaitable[bool]]
"""Given a question, its reference answer and a reply: whether the reply is right."""


@dataclass
class QuestionGame:
    question: Question
    grade: Callable[[Question, str], Awaitable[bool]]

    async def reset(self) -> Observation:
        return Observation(self.question.task.text, self.question.letters)

    async def step(self, action: str) -> Observation:
        right = await self.grade(self.question, action)
        # No text: the judge and the curator read it, and must learn neither the outcome nor the answer.
        return Observation("", done=True, score=float(right), success=right)


@dataclass(kw_only=True)
class Table(QuestionTable, Env):
    max_turns: PositiveInt = 1
    workers: PositiveInt = 4
    """Processes for the `math` grader."""
    timeout: PositiveFloat = 30
    """Seconds for the `math` grader on one answer, after which its worker is replaced."""

    prompts: ClassVar = "reasoning"
    about: ClassVar = "An agent answers one question in one reply, reasoning step by step to a final answer."

    def __post_init__(self) -> None:
        super().__post_init__()
        self._pool = Pool("skillos.envs.questions.verify:equal", self.workers, self.timeout)
        self.referee: Referee | None = None
        """The `judge` grader. It needs a model, so `make_executor` sets it."""

    def tasks(self, split: str) -> list[Task]:
        if split == "all":
            return [question.task for question in self.questions.values()]
        if split not in SPLITS:
            raise unknown("split", split, [*SPLITS, "all"])
        if not self.splits[split]:
            raise InputError(f"{self.source} has no question for {split}, of {len(self.questions)} in all")
        return list(self.splits[split])

    def open(self, task: Task) -> AbstractAsyncContextManager[Game]:
        return nullcontext(QuestionGame(self._find(task), self._grade))

    def read_action(self, answer: str) -> str | None:
        return answer.strip() or None

    def fetch(self) -> None:
        console.print(f"{self.source} is ready: {len(self.questions):,} questions.")

    async def close(self) -> None:
        self._pool.close()

    def _find(self, task: Task) -> Question:
        return self.questions[task.id]

    async def _grade(self, question: Question, reply: str) -> bool:
        if question.grader == "exact":
            return same_text(question.answer, reply)
        if question.grader == "choice":
            return letter(boxed(reply) or reply) == question.answer
        if question.grader == "math":
            answer = boxed(reply) or ""
            return 0 < len(answer) <= MAX_MATH_CHARS and await self._pool.call(question.answer, answer)
        if self.referee is None:
            raise InputError("env.grader=judge needs a model: set the environment's `referee`")
        return await self.referee(question.task.text, question.answer, reply)


@dataclass(kw_only=True)
class Exam(Table):
    """The whole table is `test`. `train` and `val` are DeepMath's, less any question that is in the exam."""

    train_path: Path | None = None
    """A local table in place of DeepMath."""

    def tasks(self, split: str) -> list[Task]:
        if split not in ("train", "val"):
            return super().tasks("all" if split == "test" else split)
        exam = {plain(task.text) for task in self.tasks("test")}
        return [task for task in self._training.tasks(split) if plain(task.text) not in exam]

    def fetch(self) -> None:
        super().fetch()
        self._training.fetch()

    def _find(self, task: Task) -> Question:
        return self.questions.get(task.id) or self._training.questions[task.id]

    @cached_property
    def _training(self) -> Table:
        return plugins.build(
            "env", plugins.entry("env", "deepmath", {"path": self.train_path, "seed": self.seed})
        )
