"""The controls beside `none`: is it the curating that helps, and is it the retrieving?"""

from dataclasses import dataclass
from pathlib import Path

from skillos import seeds
from skillos.agents import Context, Episode, Verdict
from skillos.envs import Task
from skillos.methods.base import Lesson, given_library
from skillos.methods.retrieval import Retrieving
from skillos.methods.skillos import SkillOS


@dataclass
class Fixed(Retrieving):
    """A given library that never changes."""

    library: Path
    """A folder of skills. It is only read."""

    def __post_init__(self) -> None:
        self.repo = given_library(self.library)

    async def recall(self, task: Task, seed: int) -> Context:
        return Context.of(await self.find_skills(self.repo, task.text, seed))


@dataclass
class Shuffled(SkillOS):
    """SkillOS whose executor gets as many skills as it would have got, but drawn at random."""

    async def recall(self, task: Task, seed: int) -> Context:
        found = await super().recall(task, seed)
        return Context.of(seeds.rng(seed).sample(list(self.repo), len(found.skills)))

    async def learn(self, episode: Episode, verdict: Verdict, context: Context, seed: int) -> Lesson:
        # The curator still sees the skills that match, or this control would break curation as well.
        return await super().learn(episode, verdict, await super().recall(episode.task, seed), seed)
