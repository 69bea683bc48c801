"""SkillX's three levels as Agent Skills: a skill's level and tools are in its `metadata`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import yaml
from pydantic import Field

from skillos.agents import Episode
from skillos.methods.builder import Draft
from skillos.skills import Skill
from skillos.stream.method import Kit

Level = Literal["plan", "functional", "atomic"]


class ToolDraft(Draft):
    tools: list[str] = Field(default_factory=list)


def at_level(skill: Skill, level: str, tools: Iterable[str] = ()) -> Skill:
    metadata = {"level": level, "tools": ", ".join(sorted(set(tools)))}
    return replace(skill, extra=yaml.safe_dump({"metadata": {k: v for k, v in metadata.items() if v}}))


def level_of(skill: Skill) -> str:
    """A skill from elsewhere counts as functional."""
    return level if (level := skill.metadata.get("level")) in ("plan", "atomic") else "functional"


def tools_of(skill: Skill) -> set[str]:
    return set(filter(None, str(skill.metadata.get("tools", "")).split(", ")))


def only(level: str, skills: Iterable[Skill]) -> list[Skill]:
    return [skill for skill in skills if level_of(skill) == level]


async def vectors(kit: Kit, skills: Sequence[Skill]) -> np.ndarray:
    """A plan is found by its task, which is its description; any other skill by what it is for."""
    return await kit.models.embedder.embed(
        [
            s.description if level_of(s) == "plan" else f"{s.name.replace('-', ' ')}: {s.description}"
            for s in skills
        ]
    )


def tools_used(episode: Episode, tools: Mapping[str, str]) -> set[str]:
    """The verbs that its actions open with. Where there is one tool, every action is a use of it."""
    actions = [turn.action for turn in episode.turns if turn.action]
    return {tool for tool in tools for action in actions if len(tools) == 1 or _opens_with(action, tool)}


def tool_named(name: str, tools: Mapping[str, str]) -> str:
    """The tool that a model means by `go to`, `Heat` or `cd()`. A name that means none stays as it is."""
    meant = [tool for tool in tools if _opens_with(name.strip(), tool)]
    meant = meant or [tool for tool in tools if name.strip() and _opens_with(tool, name.strip())]
    return max(meant, key=len, default=name)


def _opens_with(text: str, words: str) -> bool:
    return bool(re.match(rf"{re.escape(words)}\b", text, re.IGNORECASE))
