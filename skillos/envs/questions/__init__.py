"""Tasks of one turn: a question, a reply and a grader. Mathematics, science and the user's own table."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from pydantic import PositiveFloat, PositiveInt

from skillos import plugins
from skillos.envs import identity
from skillos.envs.base import Env
from skillos.envs.game import Game, Observation, Task
from skillos.envs.questions.answers import boxed, same_text
from skillos.envs.questions.choices import chosen, listed
from skillos.envs.questions.referee import marked_right
from skillos.envs.questions.table import Question, QuestionTable
from skillos.envs.splits import SPLITS
from skillos.envs.workers import Pool
from skillos.errors import InputError, unknown
from skillos.llm.roles import Models
from skillos.progress import console

MAX_MATH_CHARS = 2000
"""A longer box is a runaway reply, on which the parser would only time out."""
TELLING_CHARS = 40
"""A question this long is known by how it starts, whatever options or instructions follow."""


@dataclass
class QuestionGame:
    question: Question
    grade: Callable[[Question, str], Awaitable[bool]]

    async def reset(self) -> Observation:
        return Observation(self.question.task.text, tuple(self.question.options))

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
        self._pool = Pool("skillos.envs.questions.maths:equal", self.workers, self.timeout)

    def needs(self) -> Sequence[str]:
        return ("judge",) if self.grader == "judge" else ()

    def connect(self, models: Models) -> None:
        super().connect(models)
        self._judge_tokens = models.config.judge.max_prompt_tokens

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
        text, box = question.task.text, boxed(reply) or ""
        if question.grader == "exact":
            return any(same_text(key, box or reply) for key in question.answers)
        if question.grader == "choice":
            return chosen(box or reply, question.options or listed(text)) in question.answers
        if question.grader == "math":
            if not 0 < len(box) <= MAX_MATH_CHARS:
                return False
            return any([await self._pool.call(key, box, text) for key in question.answers])
        reference = "\nor: ".join(question.answers)
        return await marked_right(self.models["judge"], self._judge_tokens, text, reference, reply)


@dataclass(kw_only=True)
class Exam(Table):
    """The whole table is `test`. `train` and `val` are DeepMath's, less any question that is in the exam."""

    train_path: Path | None = None
    """A local table in place of DeepMath."""

    def tasks(self, split: str) -> list[Task]:
        if split not in ("train", "val"):
            return super().tasks("all" if split == "test" else split)
        exam = {identity.stem(task.text) for task in self.tasks("test")}
        starts = tuple(stem for stem in exam if len(stem) >= TELLING_CHARS)
        stems = ((task, identity.stem(task.text)) for task in self._training.tasks(split))
        return [task for task, stem in stems if stem not in exam and not stem.startswith(starts)]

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
