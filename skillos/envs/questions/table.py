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
from skillos.envs.game import Task
from skillos.envs.questions.answers import plain, result, same_text
from skillos.envs.questions.choices import chosen, listed
from skillos.envs.questions.hub import read_dataset
from skillos.envs.splits import NAMES, SPLITS, assign
from skillos.errors import InputError
from skillos.tables import Several, read_table

log = logging.getLogger(__name__)

Share = Annotated[float, Field(gt=0, lt=1)]
Options = Annotated[list[str], Field(max_length=20)]


@dataclass(frozen=True)
class Question:
    """A task, with what only its grader may see."""

    task: Task
    answers: tuple[str, ...]
    """Any of them is right."""
    grader: str
    options: dict[str, str]
    """By letter, if they came from columns."""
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
    """Default: `answer`, `final_answer` or `answers`."""
    option_columns: Options = field(default_factory=list)
    """For `choice`: the options in order, or one column of lists. The answer is a letter or an option."""
    wrong_columns: Options = field(default_factory=list)
    """For `choice`: wrong options, among which the answer is shuffled."""
    family_column: str | None = None
    """Default: `family`, `topic` or `subject`, if there is one."""
    difficulty_column: str | None = None
    """Default: `difficulty` or `level`, if there is one. A value that is no number counts as unknown."""
    split_column: str | None = None
    """Default: `split`, if there is one. The splits that it lacks are dealt by the shares."""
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
        lettered = self.grader == "choice" and all(_only_letter(row["answer"]) for row in rows)
        questions = (self._question(f"{self.label}-{n}", row, lettered) for n, row in enumerate(rows))
        return {question.task.id: question for question in questions}

    @cached_property
    def splits(self) -> dict[str, list[Task]]:
        questions = list(self.questions.values())
        marks, shares = self._marks(questions), {"test": self.test_share, "val": self.val_share}
        missing = {
            split: share for split, share in shares.items() if not (self.split_column or split in marks)
        }
        places = assign([question.task.text for question in questions], marks, missing, self.seed)
        placed = list(zip(questions, places, strict=True))
        return {split: [question.task for question, place in placed if place == split] for split in SPLITS}

    def _marks(self, questions: list[Question]) -> list[str]:
        marks = [NAMES.get(question.split.casefold(), "") for question in questions]
        if not (self.split_column or any(marks)):  # a column `split` may be about something else
            return ["train"] * len(marks)
        if "" in marks:
            odd = questions[marks.index("")]
            raise self._refusal(odd.task.text, f"is in the split '{odd.split}', not train, val or test")
        return marks

    def _rows(self) -> list[dict[str, str]]:
        required = {"question": ["question", "problem"], "answer": ["answer", "final_answer", "answers"]}
        optional = {"family": ["family", "topic", "subject"], "difficulty": ["difficulty", "level"]}
        optional["split"] = ["split"]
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
        text, answers = row["question"], _values(row["answer"])
        options: dict[str, str] = {}
        if not answers:
            raise self._refusal(text, "has an empty list of answers")
        if self.grader == "choice":
            options, answers = self._choice(row, lettered)
            text = "\n".join([text, "", *(f"{name}) {option}" for name, option in options.items())]).strip()
        elif self.grader != "judge":
            # The list itself may be what was asked for.
            answers = tuple(dict.fromkeys(map(result, (*answers, row["answer"]))))
        task = Task(key, text, str(row["family"]), _number(row["difficulty"]))
        return Question(task, answers, self.grader, options, row["split"])

    def _choice(self, row: dict[str, str], lettered: bool) -> tuple[dict[str, str], tuple[str, ...]]:
        """The options by letter, and the right letters. `lettered` says that every row answers with one."""
        text, answer = row["question"], row["answer"]
        cells = [row[f"option {n}"] for n in range(len(self.option_columns or self.wrong_columns))]
        given = list(_values(cells[0])) if len(cells) == 1 else cells
        if len(given) >= len(ascii_uppercase):
            raise self._refusal(text, f"has {len(given)} options, more than there are letters for")
        if self.wrong_columns:
            given = [answer, *filter(None, given)]
            given = [given[n] for n in seeds.rng(self.seed, text).sample(range(len(given)), len(given))]
        options = {name: option for name, option in zip(ascii_uppercase, given, strict=False) if option}
        known = options or listed(text)
        named = [name for name, option in known.items() if option == answer]
        named = named or [name for name, option in known.items() if same_text(option, answer)]
        # Among answers such as `Iron`, a `C` that is an option's text is the vitamin, not the third option.
        name = None if self.wrong_columns else _only_letter(answer)
        if name and (name in options or not options) and (lettered or not named):
            named = [name]
        if not named:
            problem = f"has the answer '{answer[:60]}', which is not one option or its letter"
            raise self._refusal(text, problem)
        twins = [name for name, option in options.items() if option == options[named[0]]]
        return options, tuple(twins or named[:1])

    def _refusal(self, text: str, problem: str) -> InputError:
        return InputError(f"{self.source}: the question '{' '.join(text.split())[:60]}' {problem}")


def _number(difficulty: str) -> float | None:
    """Also from `Level 2` and `4,5`, but not from `1,234`, which has two readings."""
    try:
        number = float(re.sub(r",(?=\d\d?$)", ".", difficulty.casefold().removeprefix("level")))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _values(cell: str) -> tuple[str, ...]:
    return cell.values if isinstance(cell, Several) else (cell,)


def _only_letter(answer: str) -> str | None:
    return chosen(answer, {}) if len(plain(answer).strip("()")) == 1 else None
