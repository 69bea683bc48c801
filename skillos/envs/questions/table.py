"""A table of questions and answers as tasks, in splits."""

import logging
import math
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from string import ascii_uppercase
from typing import Annotated, Literal

from pydantic import Field

from skillos import seeds
from skillos.envs.base import Task
from skillos.envs.questions.answers import letter, plain
from skillos.envs.questions.hub import read_dataset
from skillos.errors import InputError
from skillos.tables import read_table

log = logging.getLogger(__name__)

SPLITS = ("train", "val", "test")
Share = Annotated[float, Field(gt=0, lt=1)]
Options = Annotated[list[str], Field(max_length=20)]


@dataclass(frozen=True)
class Question:
    task: Task
    answer: str
    grader: str
    letters: tuple[str, ...] = ()
    split: str = ""


@dataclass(kw_only=True)
class QuestionTable:
    path: Path | None = None
    """A CSV, TSV, JSON Lines or Parquet file. It takes the place of `dataset`."""
    dataset: str | None = None
    """A data set on the Hugging Face hub."""
    dataset_subset: str | None = None
    dataset_split: str = "train"
    label: str = "table"
    """Starts each task's id."""
    grader: Literal["exact", "choice", "math", "judge"] = "exact"
    question_column: str | None = None
    """Default: `question` or `problem`."""
    answer_column: str | None = None
    """Default: `answer` or `final_answer`."""
    option_columns: Options = field(default_factory=list)
    """For `choice`: the options, in order. The answer is a letter, or an option's text."""
    wrong_columns: Options = field(default_factory=list)
    """For `choice`: wrong options, among which the answer is shuffled."""
    family_column: str | None = None
    """Default: `family`, `topic` or `subject`, if there is one."""
    difficulty_column: str | None = None
    """Default: `difficulty` or `level`, if there is one. A value that is no number counts as unknown."""
    split_column: str | None = None
    """Says `train`, `val` or `test`. Without it the questions are dealt by the shares."""
    val_share: Share = 0.1
    test_share: Share = 0.2
    seed: int = 0
    """Decides the splits and the order of shuffled options."""

    def __post_init__(self) -> None:
        if self.option_columns and self.wrong_columns:
            raise InputError("set env.option_columns or env.wrong_columns, not both")
        if (self.option_columns or self.wrong_columns) and self.grader != "choice":
            raise InputError("columns of options need env.grader=choice")
        if self.val_share + self.test_share >= 1:
            raise InputError("env.val_share and env.test_share leave nothing to train on")

    @property
    def source(self) -> str:
        return str(self.path or self.dataset)

    @cached_property
    def questions(self) -> dict[str, Question]:
        rows = self._rows()
        if odd := [cell for row in rows if (cell := row["difficulty"]) and _number(cell) is None]:
            warning = "%s: the difficulty in %d rows is no number, such as '%.60s', and counts as unknown"
            log.warning(warning, self.source, len(odd), odd[0])
        lettered = all(_only_letter(row["answer"]) for row in rows)
        questions = (self._question(f"{self.label}-{n}", row, lettered) for n, row in enumerate(rows))
        return {question.task.id: question for question in questions}

    @cached_property
    def splits(self) -> dict[str, list[Task]]:
        """A question that stands in several rows is in one split, wherever in the file they are."""
        texts = {key: plain(question.task.text) for key, question in self.questions.items()}
        where = self._given(texts) if self.split_column else self._dealt(set(texts.values()))
        splits: dict[str, list[Task]] = {split: [] for split in SPLITS}
        for key, question in self.questions.items():
            splits[where[texts[key]]].append(question.task)
        return splits

    def _dealt(self, texts: set[str]) -> dict[str, str]:
        test, val = (max(1, round(share * len(texts))) for share in (self.test_share, self.val_share))
        deck = ["test"] * test + ["val"] * val + ["train"] * len(texts)
        return dict(zip(sorted(texts, key=lambda text: seeds.derive(self.seed, text)), deck, strict=False))

    def _given(self, texts: dict[str, str]) -> dict[str, str]:
        where: dict[str, str] = {}
        for key, question in self.questions.items():
            split = question.split.casefold()
            if split not in SPLITS:
                raise self._refusal(question.task.text, f"is in '{question.split}', not train, val or test")
            if where.setdefault(texts[key], split) != split:
                raise self._refusal(question.task.text, f"is in both {where[texts[key]]} and {split}")
        return where

    def _rows(self) -> list[dict[str, str]]:
        required = {"question": ["question", "problem"], "answer": ["answer", "final_answer"]}
        optional = {"family": ["family", "topic", "subject"], "difficulty": ["difficulty", "level"]}
        for name in ("question", "answer", "family", "difficulty", "split"):
            if heading := getattr(self, f"{name}_column"):
                required[name] = [heading]
                optional.pop(name, None)
        for number, heading in enumerate(self.option_columns or self.wrong_columns):
            # Some questions may have fewer options than others.
            (required if number < 2 else optional)[f"option {number}"] = [heading]
        if self.path:
            rows = read_table(self.path, required, optional)
        elif self.dataset:
            remedy = (
                f"run `skillos data {self.label}` where the hub can be reached, or name a local copy"
                " (env.path; for an exam's training tasks, env.train_path)"
            )
            rows = read_dataset(
                self.dataset, self.dataset_subset, self.dataset_split, required, optional, remedy
            )
        else:
            raise InputError("set env.path to a table of questions and answers, or env.dataset to a hub id")
        for number, heading in enumerate(self.option_columns or self.wrong_columns):
            if not any(row[f"option {number}"] for row in rows):
                raise InputError(f"{self.source}: column '{heading}' is missing or empty")
        return rows

    def _question(self, key: str, row: dict[str, str], lettered: bool) -> Question:
        text, answer = row["question"], row["answer"]
        options: dict[str, str] = {}
        if self.grader == "choice":
            options, answer = self._choice(row, lettered)
            text = "\n".join([text, "", *(f"{name}) {option}" for name, option in options.items())]).strip()
        task = Task(key, text, row["family"], _number(row["difficulty"]))
        return Question(task, answer, self.grader, tuple(options), row.get("split", ""))

    def _choice(self, row: dict[str, str], lettered: bool) -> tuple[dict[str, str], str]:
        """The options by letter, and the right letter. `lettered` says that every row answers with one."""
        text, answer = row["question"], row["answer"]
        given = [row[f"option {n}"] for n in range(len(self.option_columns or self.wrong_columns))]
        if self.wrong_columns:
            given = [answer, *filter(None, given)]
            order = seeds.rng(self.seed, text).sample(range(len(given)), len(given))
            options = {ascii_uppercase[n]: given[i] for n, i in enumerate(order)}
            return options, ascii_uppercase[order.index(0)]
        options = {name: option for name, option in zip(ascii_uppercase, given, strict=False) if option}
        named = [name for name, option in options.items() if plain(option) == plain(answer)]
        # Among answers such as `Iron`, a `C` that is an option's text is the vitamin, not the third option.
        if (name := _only_letter(answer)) and (name in options or not options) and (lettered or not named):
            return options, name
        if len(named) != 1:
            problem = f"has the answer '{answer[:60]}', which is not one option or its letter"
            raise self._refusal(text, problem)
        return options, named[0]

    def _refusal(self, text: str, problem: str) -> InputError:
        return InputError(f"{self.source}: the question '{' '.join(text.split())[:60]}' {problem}")


def _number(difficulty: str) -> float | None:
    """Also from `Level 2` and `4,5`, but not from `1,234`, which has two readings."""
    try:
        number = float(re.sub(r",(?=\d\d?$)", ".", difficulty.casefold().removeprefix("level")))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _only_letter(answer: str) -> str | None:
    return letter(answer) if len(plain(answer).strip("()")) == 1 else None
