"""The briefer: a model that reads earlier episodes, and tells the executor what to do in the task at hand."""

from collections.abc import Sequence

from skillos.agents.episode import Episode
from skillos.config.roles import CuratorRole
from skillos.envs import Env
from skillos.llm import Model, Reply, Request
from skillos.llm.prompt import Prompt
from skillos.skills import Skill


class Briefer:
    def __init__(self, model: Model, settings: CuratorRole, about: str = Env.about) -> None:
        self.model, self.settings, self.about = model, settings, about
        self.prompt = Prompt(settings.prompt)

    def request(self, task: str, nearest: Sequence[Skill], seed: int) -> Request:
        """`nearest` has stored episodes, the best match first."""
        long = {"episodes": [f"Task: {each.description}\n{each.body}" for each in nearest], "task": task}
        messages = self.prompt.fit(self.model, self.settings.max_prompt_tokens, long, about=self.about)
        return Request(messages, seed, prediction=self.prompt.block("prediction"))

    async def brief(self, task: str, nearest: Sequence[Skill], seed: int) -> Reply:
        return await self.model.generate(self.request(task, nearest, seed))


def stored(name: str, episode: Episode, success: bool) -> Skill:
    """An episode as a briefer reads it."""
    return Skill(
        name, " ".join(episode.task.text.split()), episode.trajectory + ("" if success else "\nIt failed.")
    )
