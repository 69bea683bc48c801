"""The curator: a model that reads one episode and answers with edits to the repository."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from skillos.agents.episode import Context, Episode, Verdict
from skillos.config.roles import CuratorRole
from skillos.envs import Env
from skillos.llm import Model, Reply, Request
from skillos.llm.prompt import Prompt
from skillos.llm.tool_messages import Tool, as_text, how_to_call, tool_lines
from skillos.skills import Skill
from skillos.skills.calls import quote_copies
from skillos.skills.skill import portable_name, slug
from skillos.skills.tools import ALL_TOOLS, TOOLS, constrained_tools

TOOL_LINES = tool_lines(TOOLS)


@dataclass(frozen=True)
class IndexEntry:
    """One skill in a `LibraryIndex`."""

    name: str
    description: str
    tokens: int
    uses: int
    """The tasks for which it was retrieved."""
    successes: int
    """How many of those were judged a success."""


@dataclass(frozen=True)
class LibraryIndex:
    """What the curator is told about a library with a size limit. Sizes are in tokens."""

    used: int
    limit: int
    skills: Sequence[IndexEntry]
    """Oldest first. A list that is too long for the prompt loses its end."""
    unlisted: int = 0

    def find(self, name: str) -> IndexEntry | None:
        """The skill that a call with this name would change."""
        names = {name, portable_name(name)} if slug(name) else set()
        return next((entry for entry in self.skills if entry.name in names), None)

    def first(self, count: int) -> "LibraryIndex":
        return replace(self, skills=self.skills[:count], unlisted=len(self.skills[count:]))


class Curator:
    def __init__(self, model: Model, settings: CuratorRole, about: str = Env.about) -> None:
        """`about` is the environment's description of what the agent does."""
        self.model, self.settings, self.about = model, settings, about
        self.prompt = Prompt(settings.prompt)
        self._tools = constrained_tools() if settings.is_constrained else list(TOOLS)
        self._tool_lines = tool_lines(self._tools)
        # A short prompt leaves the tools out, since training teaches them. An untrained model needs them.
        wanted = settings.is_constrained or settings.native_tools
        self._adds_tools = wanted and "tools" not in self.prompt.variables

    def request(
        self,
        episode: Episode,
        verdict: Verdict,
        skills: Sequence[Skill],
        seed: int,
        library: LibraryIndex | None = None,
    ) -> Request:
        long = {
            "trajectory": episode.trajectory,
            "skills": Context.of(skills).text,
            "task": episode.task.text,
            "actions": ", ".join(episode.actions),
        }
        result = ("success" if verdict.success else "failure") if verdict.readable else "unknown"
        # The tools are part of our own text, so every back end and server sends the same prompt.
        fixed: dict[str, Any] = {
            "tools": self._tool_lines,
            "result": result,
            "about": self.about,
            "constrained": self.settings.is_constrained,
        }
        fixed["library"] = self._shortened(library, long, fixed) if library else None
        messages = self.prompt.fit(self.model, self._budget, long, **fixed)
        calls = self._allowed(skills, fixed["library"]) if self.settings.is_constrained else ()
        return Request(
            as_text(messages, self._tools) if self._adds_tools else messages,
            seed,
            tools=(calls or self._tools) if self.settings.native_tools else (),
            calls=calls,
            prediction=self.prompt.block("prediction", **long, **fixed),
        )

    async def answer(self, request: Request) -> Reply:
        """The model's reply. A call that it has copied from the episode is marked as a quotation."""
        reply = await self.model.generate(request)
        evidence = request.messages[-1]["content"]
        return replace(reply, text=quote_copies(reply.text, evidence, ALL_TOOLS))

    async def curate(
        self,
        episode: Episode,
        verdict: Verdict,
        skills: Sequence[Skill],
        seed: int,
        library: LibraryIndex | None = None,
    ) -> Reply:
        return await self.answer(self.request(episode, verdict, skills, seed, library))

    @property
    def _budget(self) -> int:
        """The tokens that the template's own text may take."""
        added = (
            self.model.count([{"role": "user", "content": how_to_call(self._tools)}])
            if self._adds_tools
            else 0
        )
        return self.settings.max_prompt_tokens - added

    def _allowed(self, skills: Sequence[Skill], library: LibraryIndex | None) -> list[Tool]:
        """The tools, with the names of the skills that the curator has been told of and may change."""
        locked = {skill.name for skill in skills if skill.locked}
        listed = [each.name for each in (library.skills if library else ()) if each.name not in locked]
        return constrained_tools([skill.name for skill in skills if not skill.locked], listed)

    def _shortened(
        self, library: LibraryIndex, long: Mapping[str, str], fixed: Mapping[str, Any]
    ) -> LibraryIndex:
        """If the prompt is too long, the list may take half of the room that the fixed text leaves."""

        def tokens(listed: int, texts: Mapping[str, str]) -> int:
            return self.model.count(self.prompt(**texts, **fixed, library=library.first(listed)))

        budget, count = self._budget, len(library.skills)
        if tokens(count, long) <= budget:
            return library
        blank = dict.fromkeys(long, "")
        allowed = (tokens(0, blank) + budget) // 2
        sizes = range(1, count + 1)
        return library.first(bisect_left(sizes, True, key=lambda listed: tokens(listed, blank) > allowed))
