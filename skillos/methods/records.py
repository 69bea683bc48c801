"""What the loop leaves of each task. Rewards, statistics and reports read nothing else."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import TypeAdapter

from skillos.agents import Context, Episode, Verdict
from skillos.agents.replay import Replay
from skillos.envs import Task
from skillos.llm import Usage
from skillos.methods.base import Lesson


@dataclass
class Record:
    position: int
    task: Task
    context: Context = field(default_factory=Context)
    episode: Episode | None = None
    verdict: Verdict | None = None
    lesson: Lesson = field(default_factory=Lesson)
    usage: dict[str, Usage] = field(default_factory=dict)
    """Tokens by role."""
    fault: str | None = None
    """Why the task is missing. A missing task is neither a success nor a failure."""
    replay: Replay | None = None

    @property
    def success(self) -> bool | None:
        """The true outcome, or None if the task is missing or no game was played."""
        if self.fault or not (self.episode and self.episode.played and self.episode.outcome):
            return None
        return self.episode.outcome.success

    @property
    def missing(self) -> bool:
        return bool(self.fault) or not (self.episode and self.episode.outcome)


@dataclass(frozen=True)
class Entry:
    """A line of `episodes.jsonl`: a record, and the stream that it belongs to."""

    phase: Literal["train", "val", "test"]
    method: str
    env: str
    executor: str
    stream: int
    """The evaluation seed, or the number of the rollout within its training step."""
    record: Record
    step: int | None = None
    """The training step of the curator, where there is one."""

    def plain(self) -> dict[str, Any]:
        return _entries.dump_python(self, exclude={"record": {"lesson": {"reply": {"sampled"}}}})

    @staticmethod
    def parse(row: dict[str, Any]) -> "Entry":
        return _entries.validate_python(row)


_entries = TypeAdapter(Entry)
