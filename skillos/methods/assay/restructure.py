"""Split, retire and merge, in that order: a skill that cuts both ways averages 0, and would be retired."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic.json_schema import SkipJsonSchema

from skillos.agents import Episode
from skillos.envs import Task
from skillos.llm.prompt import cut_middle
from skillos.methods.assay.effects import Effects
from skillos.methods.assay.settings import AssaySettings
from skillos.methods.builder import Answer, Builder, Draft, renamed
from skillos.methods.offline import each, gain
from skillos.skills import Skill

PROTECTED = ("tpl-", "shr-", "api-")
TASK_CHARS = 400
EXACT = 1e-9
"""Effects are fractions such as 1/2 - 2/5, which must not fall short of 0.1 by rounding."""


def protected(skill: Skill) -> bool:
    return skill.name.startswith(PROTECTED) or skill.locked


class Variant(Draft):
    name: SkipJsonSchema[str] = "variant"


class Split(Answer):
    helped: Variant
    hurt: Variant


@dataclass(frozen=True)
class Restructuring:
    keys: AssaySettings
    builder: Builder
    tasks: Sequence[Task]
    trial: Callable[[list[Skill]], Awaitable[list[Episode | None]]]
    """Runs the development tasks with these skills, beside the protected ones."""

    async def __call__(self, skills: list[Skill], effects: Effects) -> tuple[list[Skill], dict[str, str]]:
        """The new skills, and what became of each old one that did not stay as it was."""
        library, fates = await self._split(skills, effects)
        overall = dict(zip(skills, effects.overall, strict=True))
        # The variants of a split are unmeasured and alike by design, so neither later step touches them.
        measured = [skill for skill in library if skill in overall]
        idle = effects.idle(self.keys.retire_below - EXACT, self.keys.retire == "proven")
        active = [skill for skill in measured if not idle[skills.index(skill)]]
        fates |= {skill.name: "retired" for skill in measured if skill not in active}
        fates |= await self._merge(sorted(active, key=lambda skill: -overall[skill]))
        self.builder.counts.update(fate.split()[0] for fate in fates.values())
        return [skill for skill in library if skill.name not in fates], fates

    async def _split(self, skills: list[Skill], effects: Effects) -> tuple[list[Skill], dict[str, str]]:
        widest = np.argsort(-effects.spread.round(9), kind="stable")[: self.keys.max_splits]
        mixed = [j for j in widest if effects.spread[j] >= self.keys.split_spread - EXACT]
        answers = await each("assay: splitting", lambda j: self._variants(skills[j], effects.cells[j]), mixed)
        library, fates = skills, {}
        best = await self.trial(library) if any(answers) else []
        for old, answer in zip((skills[j] for j in mixed), answers, strict=True):
            if answer is None:
                continue
            taken = {skill.name for skill in [*self.keys.skills, *library]}
            variants = []
            for draft in (answer.helped, answer.hurt):
                # Under the old name and a number: the builder must not give one a protected name.
                variants.append(renamed(replace(draft.skill(), name=old.name), taken))
                taken.add(variants[-1].name)
            candidate = [new for skill in library for new in (variants if skill == old else [skill])]
            if gain(scores := await self.trial(candidate), best) >= 0:
                library, best = candidate, scores
                fates[old.name] = f"split into {variants[0].name} and {variants[1].name}"
            else:
                self.builder.counts["reverted"] += 1
        return library, fates

    async def _variants(self, skill: Skill, cells: np.ndarray) -> Split | None:
        def listed(chosen: np.ndarray) -> str:
            texts = (cut_middle(self.tasks[i].text, TASK_CHARS) for i in np.flatnonzero(chosen).tolist())
            return "\n".join(f"- {' '.join(text.split())}" for text in texts)

        # Where a skill never hurts, or never helps, its better tasks are set against its worse.
        line = 0 if cells.min() < 0 < cells.max() else (cells.min() + cells.max()) / 2
        long = {"helped": listed(cells > line), "hurt": listed(cells < line), "skill": skill.prompt_text}
        return await self.builder.ask("assay/split", Split, long)

    async def _merge(self, best_first: list[Skill]) -> dict[str, str]:
        rows = await self.keys.kit.models.embedder.embed([f"{s.description}\n{s.body}" for s in best_first])
        kept: list[int] = []
        fates = {}
        for j, skill in enumerate(best_first):
            twin = next((k for k in kept if rows[j] @ rows[k] >= self.keys.merge_cosine), None)
            if twin is None:
                kept.append(j)
            else:
                fates[skill.name] = f"merged into {best_first[twin].name}"
        return fates
