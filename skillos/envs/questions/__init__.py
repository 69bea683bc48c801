"""Tasks of one turn: a question, a reply and a grader. Mathematics, science and the user's own table."""

import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Field, PositiveFloat, PositiveInt

from skillos.core import plugins
from skillos.core.progress import console
from skillos.envs import identity
from skillos.envs.base import Env
from skillos.envs.game import Game, Observation, Step, Task, Transcript
from skillos.envs.questions.answers import boxed, last_code, same_text
from skillos.envs.questions.choices import chosen, listed
from skillos.envs.questions.referee import marked_right
from skillos.envs.questions.tabular import Question, QuestionTable
from skillos.envs.splits import pick
from skillos.envs.workers import Pool
from skillos.llm.roles import Models

MAX_MATH_CHARS = 2000
"""A longer box is a runaway reply, on which the parser would only time out."""
TELLING_CHARS = 40
"""A training question that starts with an exam question of at least this length is a copy of it."""
FORMS = {
    "box": ("", ("\\boxed{", "}")),
    "code": ("End with your answer in a fenced code block.", ("```\n", "\n```")),
    "reply": ("Your whole reply is taken as the answer.", ("", "")),
}
"""For each `env.answer`: how the prompt asks for it, and what stands around it."""


@dataclass
class QuestionGame:
    question: Question
    grade: Callable[[Question, str], Awaitable[Observation]]

    async def reset(self) -> Observation:
        return Observation(self.question.task.text, tuple(self.question.options))

    async def step(self, action: str) -> Observation:
        return await self.grade(self.question, action)


@dataclass(kw_only=True)
class Table(QuestionTable, Env):
    max_turns: PositiveInt = 1
    reply_tokens: PositiveInt | None = None
    """The default of `executor.max_tokens`, for a benchmark whose problems take long thinking."""
    threshold: Annotated[float, Field(gt=0, le=1)] = 1
    """The least score from your own grader that is a success."""
    workers: PositiveInt = 4
    """Processes for the `math` grader, or your own."""
    timeout: PositiveFloat = 30
    """Seconds for either on one answer, after which its worker is replaced and the task is missing."""

    prompts: ClassVar = "reasoning"
    about: ClassVar = "An agent answers one question in one reply, reasoning step by step to a final answer."

    def __post_init__(self) -> None:
        super().__post_init__()
        function = "skillos.envs.questions.maths:equal"
        if isinstance(self.grader, dict):
            plugins.function("env.grader", self.grader, given=2)  # a mistake shows now, not at every task
            function = "skillos.envs.questions.custom:grade"
        self._pool = Pool(function, self.workers, self.timeout)

    @property
    def answer_form(self) -> str:
        return FORMS[self.answer][0]

    @property
    def action_form(self) -> tuple[str, str]:
        return FORMS[self.answer][1]

    def needs(self) -> Sequence[str]:
        return ("judge",) if self.grader == "judge" else ()

    def connect(self, models: Models) -> None:
        super().connect(models)
        self._judge_tokens = models.config.judge.max_prompt_tokens

    def tasks(self, split: str) -> list[Task]:
        tasks = [question.task for question in self.questions.values()]
        tasks = tasks if split == "all" else pick(tasks, self.places, split, self.source)
        return [task for task in tasks if task.id not in self.ungradable]

    def open(self, task: Task) -> AbstractAsyncContextManager[Game]:
        return nullcontext(QuestionGame(self._find(task), self._mark))

    def digest(self, task: Task) -> str:
        return identity.digest(self._find(task).key)

    def background(self, task: Task) -> str:
        return self._find(task).context

    def solution(self, task: Task) -> Sequence[str] | None:
        return list(filter(None, self._find(task).answers[:1])) or None

    def correction(self, task: Task) -> str:
        answers = self.solution(task)
        return f"The right answer is: {answers[0]}" if answers else ""

    async def transcript(self, task: Task) -> Transcript | None:
        """The key is right as it stands, so no grader is asked."""
        start, won = await QuestionGame(self._find(task), self._mark).reset(), _ended(1.0, True)
        answers = self.solution(task)
        return Transcript(start, (Step(answers[0], won),)) if answers else None

    def read_action(self, answer: str) -> str | None:
        return answer.strip() or None

    def fetch(self) -> None:
        console.print(f"{self.source} is ready: {len(self.questions):,} questions.")

    async def close(self) -> None:
        self._pool.close()

    def _find(self, task: Task) -> Question:
        return self.questions[task.id]

    async def _mark(self, question: Question, reply: str) -> Observation:
        found = (
            reply if self.answer == "reply" else (boxed if self.answer == "box" else last_code)(reply) or ""
        )
        if question.grader != "custom":
            right = await self._grade(question, reply, found)
            return _ended(float(right), right)
        score, feedback = await self._pool.call(json.dumps(self.grader), found or reply, question.row)
        return _ended(score, score >= self.threshold, feedback)

    async def _grade(self, question: Question, reply: str, box: str) -> bool:
        text = question.task.text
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


def _ended(score: float, success: bool, feedback: str = "") -> Observation:
    # No text: the judge and the curator read it, and must learn neither the outcome nor the answer.
    return Observation("", done=True, score=score, success=success, feedback=feedback)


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
