"""The curator: a model that reads one episode and answers with edits to the repository."""

import json
from collections.abc import Sequence

from skillos.agents.episode import Context, Episode, Verdict
from skillos.config.roles import CuratorRole
from skillos.llm import Model, Reply, Request
from skillos.llm.prompt import Prompt
from skillos.skills import Skill
from skillos.skills.tools import TOOLS

TOOL_LINES = "\n".join(json.dumps(tool) for tool in TOOLS)


class Curator:
    def __init__(self, model: Model, settings: CuratorRole) -> None:
        self.model, self.settings = model, settings
        self.prompt = Prompt(settings.prompt)

    def request(self, episode: Episode, verdict: Verdict, skills: Sequence[Skill], seed: int) -> Request:
        # The tools are part of our own text, so every back end and server sends the same prompt.
        feedback = f"\nFeedback: {episode.feedback}" if episode.feedback else ""
        long = {
            "trajectory": episode.trajectory + feedback,
            "skills": Context.of(skills).text,
            "task": episode.task.text,
            "actions": ", ".join(episode.actions),
        }
        result = ("success" if verdict.success else "failure") if verdict.readable else "unknown"
        messages = self.prompt.fit(
            self.model, self.settings.max_prompt_tokens, long, tools=TOOL_LINES, result=result
        )
        tools = TOOLS if self.settings.native_tools else ()
        calls, prediction = (
            TOOLS if self.settings.constrained else (),
            self.prompt.block("prediction", **long),
        )
        return Request(messages, seed, tools=tools, calls=calls, prediction=prediction)

    async def curate(self, episode: Episode, verdict: Verdict, skills: Sequence[Skill], seed: int) -> Reply:
        return await self.model.generate(self.request(episode, verdict, skills, seed))
