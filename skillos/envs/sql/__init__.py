"""Text to SQL over SQLite files. The executor may look before it answers, and the rows decide."""

import logging
import re
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import PositiveFloat, PositiveInt

from skillos.envs import identity
from skillos.envs.base import Env
from skillos.envs.game import Game, Observation, Task
from skillos.envs.questions.answers import last_code
from skillos.envs.questions.tabular import Share, level_of
from skillos.envs.splits import assign, pick
from skillos.envs.sql.data import Rule, find_databases, read_sources, schema
from skillos.envs.sql.queries import Database, QueryError
from skillos.envs.workers import Pool
from skillos.errors import InputError
from skillos.skills.calls import tagged_action

log = logging.getLogger(__name__)

_VERB = re.compile(r"(?:(look|answer)\b:?)?\s*(.*)", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class SqlQuestion:
    task: Task
    gold: str
    database: Database
    evidence: str
    split: str
    rule: Rule


@dataclass
class SqlGame:
    pool: Pool
    question: SqlQuestion

    async def reset(self) -> Observation:
        return Observation("The database is ready.")

    async def step(self, action: str) -> Observation:
        parts = _VERB.match(action.strip())
        assert parts
        looks, query = (parts[1] or "").lower() == "look", last_code(parts[2]) or parts[2]
        gold = None if looks else self.question.gold
        right, text = await self.pool.call(self.question.database, query, gold, self.question.rule)
        return Observation(text, done=not looks, score=float(right), success=right)


@dataclass(kw_only=True)
class Sql(Env):
    path: Path
    """A folder laid out as Spider or BIRD, or a table with `question`, `query` and `db_id`."""
    databases: Path | None = None
    """The folder that holds `DB_ID.sqlite`, at any depth to four. Default: that of `path`."""
    split_by: Literal["db_id", "question"] = "db_id"
    """Split train and test by database or by question."""
    rule: Rule | None = None
    """How results are compared. Default: that of the benchmark whose layout `path` has, or else `own`."""
    val_share: Share = 0.1
    """The share of tasks for validation, where the data has no such split."""
    test_share: Share = 0.2
    """The same for the test."""
    seed: int = 0
    """Decides the splits."""
    max_turns: PositiveInt = 4
    timeout: PositiveFloat = 30
    """Seconds for one query. A model's query that takes longer is wrong."""
    max_rows: PositiveInt = 1_000_000
    """A model's query that finds more rows is wrong."""
    workers: PositiveInt = 4
    """Worker processes."""

    about: ClassVar = (
        "An agent answers a question about a SQLite database with one query, and may look first."
    )
    tools: ClassVar = {
        "look": "look QUERY runs a query and shows its first rows",
        "answer": "answer QUERY gives the SQLite query that answers the task, and ends it",
    }

    def __post_init__(self) -> None:
        # One call runs the model's query once, and the gold one at most four times.
        self.pool = Pool("skillos.envs.sql.grading:run", self.workers, 5 * self.timeout + 10)
        self._schemas: dict[Path, str] = {}

    def tasks(self, split: str) -> list[Task]:
        tasks = pick([question.task for question in self._questions.values()], self._places, split, self.path)
        if kept := [task for task in tasks if task.id not in self._unanswered]:
            return kept
        raise InputError(
            f"{self.path}: every gold query of '{split}' returns no rows, so nothing can be graded"
        )

    def open(self, task: Task) -> AbstractAsyncContextManager[Game]:
        return nullcontext(SqlGame(self.pool, self._questions[task.id]))

    def digest(self, task: Task) -> str:
        return identity.digest(f"{task.family}: {task.text}")

    def background(self, task: Task) -> str:
        question = self._questions[task.id]
        file = question.database.file
        if file not in self._schemas:
            self._schemas[file] = schema(file)
        return f"{self._schemas[file]}\n\n{question.evidence}".strip()

    def solution(self, task: Task) -> Sequence[str]:
        return [f"answer {self._questions[task.id].gold}"]

    def correction(self, task: Task) -> str:
        return f"A right query is: {self._questions[task.id].gold}"

    def read_action(self, answer: str) -> str | None:
        """Models that were trained to write SQL give a code block or a bare query, whatever is asked."""
        bare = answer.strip() if re.match(r"\s*(look|answer|select|with)\b", answer, re.IGNORECASE) else None
        return tagged_action(answer) or last_code(answer) or bare

    async def close(self) -> None:
        self.pool.close()

    @cached_property
    def _questions(self) -> dict[str, SqlQuestion]:
        questions: dict[str, SqlQuestion] = {}
        for source in read_sources(self.path, self.databases):
            files = find_databases(source.databases, {row["database"] for row in source.rows})
            for row in source.rows:
                task = Task(
                    f"sql-{len(questions)}", row["question"], row["database"], level_of(row["difficulty"])
                )
                database = Database(files[row["database"]], self.timeout, self.max_rows)
                rule = self.rule or source.rule
                questions[task.id] = SqlQuestion(
                    task, row["query"], database, row["evidence"], row["split"], rule
                )
        return questions

    @cached_property
    def _unanswered(self) -> set[str]:
        """Tasks whose gold query finds nothing, as countless wrong queries do. A benchmark keeps its own."""
        found = []
        for question in self._questions.values():
            with suppress(QueryError):  # its task will be missing, with this error
                if question.rule == "own" and question.database.finds_nothing(question.gold):
                    found.append(question.task)
        if found:
            warning = (
                "%s: %d tasks are left out, since their gold queries return no rows; the first is '%.80s'"
            )
            log.warning(warning, self.path, len(found), found[0].text)
        return {task.id for task in found}

    @cached_property
    def _places(self) -> list[str]:
        tasks, marks = [q.task for q in self._questions.values()], [q.split for q in self._questions.values()]
        names = [task.family if self.split_by == "db_id" else self.digest(task) for task in tasks]
        shares = {"test": self.test_share, "val": self.val_share}
        return assign(
            names, marks, {split: share for split, share in shares.items() if split not in marks}, self.seed
        )
