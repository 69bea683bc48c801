"""What an agent reports, and how it becomes the episode that a curator was trained to read."""

from typing import Annotated

from pydantic import Field, StringConstraints

from skillos.agents import Episode, Turn
from skillos.conversations import Conversation
from skillos.envs.game import Task

MAX_K = 100

Count = Annotated[int, Field(ge=0, le=MAX_K)]
EpisodeId = Annotated[str, StringConstraints(max_length=200, pattern=r"^[^\x00-\x1f\x7f]+$")]
RecallId = Annotated[str, StringConstraints(max_length=10_000, pattern=r"^r1(\.[^.]+)*$")]


class Report(Conversation):
    """One finished attempt at one task."""

    id: EpisodeId | None = Field(None, description="Yours to choose, so that sending it twice is safe.")
    recall_id: RecallId | None = Field(None, description="From the recall that the agent was given.")

    def episode(self) -> Episode:
        start, steps = self.steps()
        turns = tuple(Turn(step.action, step.observation, said=step.said) for step in steps)
        return Episode(Task(self.id or "", self.goal), turns, start=start)
