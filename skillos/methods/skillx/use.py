"""What the executor is given for a task: plans, then skills found for each step of a drafted plan."""

from collections.abc import Sequence

import numpy as np

from skillos.agents import Context
from skillos.methods.builder import Answer, Builder
from skillos.methods.skillx.extract import Plan
from skillos.methods.skillx.library import level_of, only, vectors
from skillos.methods.skillx.settings import SkillXSettings
from skillos.skills import Skill


class Selection(Answer):
    names: list[str]


async def skills_for(
    task: str, library: Sequence[Skill], keys: SkillXSettings, builder: Builder
) -> list[Skill]:
    embed = builder.kit.models.embedder.embed
    if plans := only("plan", library):
        cosines = await vectors(builder.kit, plans) @ (await embed([task], queries=True))[0]
        plans = [plans[i] for i in np.argsort(-cosines, kind="stable")[: keys.plans]]
    given = plans if "plan" in keys.levels else []
    skills = [skill for skill in library if level_of(skill) in set(keys.levels) - {"plan"}]
    if not skills:
        return given
    # The draft is a query only: it may be wrong, so the executor never sees it.
    draft = await builder.ask("skillx/draft", Plan, {"plans": Context.of(plans).text, "task": task})
    queries = await embed([str(step) for step in draft.steps] if draft else [task], queries=True)
    if not (found := [skills[i] for i in retrieve(queries, await vectors(builder.kit, skills), keys)]):
        return given
    chosen = await builder.ask("skillx/select", Selection, {"skills": Context.of(found).text, "task": task})
    return given + [skill for skill in found if chosen is None or skill.name in chosen.names]


def retrieve(queries: np.ndarray, rows: np.ndarray, keys: SkillXSettings) -> list[int]:
    """Rows for these steps: by the thresholds, without duplicates, then by maximal marginal relevance."""
    relevance: dict[int, float] = {}
    for cosines in queries @ rows.T:
        floor = max(keys.min_cosine, cosines.max() - keys.margin)
        for i in np.argsort(-cosines, kind="stable")[: keys.per_step].tolist():
            if cosines[i] >= floor:
                relevance[i] = max(cosines[i], relevance.get(i, 0))

    def likeness(i: int, others: list[int]) -> float:
        return max((rows[i] @ rows[other] for other in others), default=0)

    distinct: list[int] = []
    for i in sorted(relevance, key=lambda i: -relevance[i]):
        if likeness(i, distinct) <= keys.duplicate_cosine:
            distinct.append(i)
    chosen: list[int] = []
    while distinct and len(chosen) < keys.max_skills:
        best = max(
            distinct, key=lambda i: keys.relevance * relevance[i] - (1 - keys.relevance) * likeness(i, chosen)
        )
        distinct.remove(best)
        chosen.append(best)
    return chosen
