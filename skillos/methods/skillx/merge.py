"""Bring a round's changes into the library, and have the builder merge each cluster of like skills."""

from collections.abc import Iterable, Sequence

import numpy as np
from pydantic import Field
from scipy.sparse.csgraph import connected_components

from skillos.agents import Context
from skillos.methods.builder import Answer, Builder, beside
from skillos.methods.offline import each
from skillos.methods.skillx.extract import ProposedChange
from skillos.methods.skillx.library import ToolDraft, at_level, level_of, only, tool_named, tools_of, vectors
from skillos.skills import Skill


class Merged(Answer):
    skills: list[ToolDraft] = Field(min_length=1)


def clusters(rows: np.ndarray, distance: float) -> list[list[int]]:
    """DBSCAN with a minimum size of 1: every point is a core point, so clusters are connected components."""
    count, labels = connected_components(1 - rows @ rows.T <= distance + 1e-6, directed=False)
    return [np.flatnonzero(labels == label).tolist() for label in range(count)]


async def updated(
    builder: Builder, library: Sequence[Skill], changes: Iterable[ProposedChange], distance: float, size: int
) -> list[Skill]:
    changes = list(changes)
    gone = {change.old for change in changes}
    skills = list(
        dict.fromkeys([*(s for s in library if s not in gone), *(change.new for change in changes)])
    )
    groups = [[plan] for plan in {plan.name: plan for plan in only("plan", skills)}.values()]
    for level in ("functional", "atomic"):
        if peers := only(level, skills):
            for cluster in clusters(await vectors(builder.kit, peers), distance):
                groups += [[peers[i] for i in cluster[at : at + size]] for at in range(0, len(cluster), size)]
    settled = set(library)

    async def merged(group: list[Skill]) -> list[Skill]:
        return group if len(group) == 1 or settled.issuperset(group) else await _merge(builder, group)

    return beside((), (skill for group in await each("skillx: merging", merged, groups) for skill in group))


async def _merge(builder: Builder, group: list[Skill]) -> list[Skill]:
    """The group stays as it is if the answer is unreadable, or holds more skills than the group does."""
    answer = await builder.ask("skillx/merge", Merged, {"skills": Context.of(group).text})
    if answer is None or len(answer.skills) > len(group):
        return group
    builder.counts["merges"] += 1
    checked = set().union(*map(tools_of, group))
    return [
        at_level(
            draft.skill(),
            level_of(group[0]),
            checked & {tool_named(name, builder.kit.tools) for name in draft.tools} or checked,
        )
        for draft in answer.skills
    ]
