"""What the executor is given for a task: what the builder selects among a plan and its steps' skills."""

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
        nearest = np.argsort(-cosines, kind="stable")[: keys.plans]
        plans = [plans[i] for i in nearest if cosines[i] >= keys.min_cosine]
    found = plans if "plan" in keys.levels else []
    skills = [skill for skill in library if level_of(skill) in set(keys.levels) - {"plan"}]
    if not (found or skills):
        return []
    # The draft may be wrong, so it guides retrieval and selection, and the executor never sees it.
    draft = await builder.ask("skillx/draft", Plan, {"plans": Context.of(plans).text, "task": task})
    steps = [str(step) for step in draft.steps] if draft else []
    if skills:
        rows = retrieve(await embed(steps or [task], queries=True), await vectors(builder.kit, skills), keys)
        found = found + [skills[i] for i in rows]
    if not found:
        return []
    long = {"skills": [skill.prompt_text for skill in found], "task": task, "steps": steps}
    chosen = await builder.ask("skillx/select", Selection, long, {"names": [skill.name for skill in found]})
    return [skill for skill in found if chosen is None or skill.name in chosen.names]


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
