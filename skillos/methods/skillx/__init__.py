"""SkillX: plans, functional skills and atomic skills, distilled from rollouts before the test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from skillos import seeds
from skillos.agents import Context, Episode
from skillos.envs import Task
from skillos.errors import InputError
from skillos.methods.base import given_library
from skillos.methods.builder import Builder
from skillos.methods.skillx.explore import guidance, new_tasks
from skillos.methods.skillx.extract import Extractor
from skillos.methods.skillx.merge import updated
from skillos.methods.skillx.settings import Keys
from skillos.methods.skillx.use import skills_for
from skillos.methods.workshop import Attempt, Workshop, each, gain, repo_of, success, won
from skillos.progress import console
from skillos.skills import Skill, SkillRepo


@dataclass
class SkillX(Keys):
    def __post_init__(self) -> None:
        if not self.rounds and not self.library:
            raise InputError("method.skillx.rounds=0 needs method.skillx.library")
        self.skills = list(given_library(self.library)) if self.library else []

    async def recall(self, task: Task, seed: int) -> Context:
        builder = Builder(self.kit, seed)
        skills = await skills_for(task.text, self.skills, self, builder)
        return replace(Context.of(skills), malformed=builder.counts["malformed"])

    async def prepare(self, shop: Workshop) -> SkillRepo:
        """Stops at the first round that does not beat the one before, and keeps the one before."""
        best: list[Episode | None] = []
        for number in range(1, self.rounds + 1):
            library = await self._round(shop, number)
            shop.counts["rounds"] += 1
            report = f"skillx: round {number}: {len(library)} skills"
            scores = []
            if self.rounds > 1:
                tasks = shop.val[: self.val_tasks]
                contexts = await self._contexts(shop, tasks, library)
                scores = await shop.run("skillx: validation", list(map(Attempt, tasks, contexts)))
                report += f"; validation {success(scores):.2f}"
            console.print(report)
            if best and gain(scores, best) <= 0:
                break
            self.skills, best, shop.counts["chosen_round"] = library, scores, number
        return repo_of(self.skills, self.library)

    async def _round(self, shop: Workshop, number: int) -> list[Skill]:
        builder = Builder(shop.kit, seeds.derive(shop.seed, number), shop.counts, self.temperature)
        tasks = shop.train[: self.train_tasks]
        episodes = await self._rollouts(shop, tasks, number)
        if self.explore:
            context = guidance(self, episodes)
            attempts = [Attempt(task, context, -number) for task in tasks]
            explorations = list(filter(None, await shop.run("skillx: exploring", attempts)))
            posed = await new_tasks(shop, builder, explorations)
            episodes += explorations + await self._rollouts(shop, posed, number)
        shortest: dict[str, Episode] = {}
        for episode in sorted(filter(won, episodes), key=lambda episode: len(episode.turns)):
            shortest.setdefault(episode.task.id, episode)
        extractor = Extractor(builder, self.skills, self.observation_tokens)
        found = await each("skillx: extracting", extractor, list(shortest.values()))
        changes = [change for some in found for change in some]
        return await updated(builder, self.skills, changes, self.cluster_distance, self.cluster_size)

    async def _rollouts(self, shop: Workshop, tasks: Sequence[Task], number: int) -> list[Episode]:
        attempts = [
            Attempt(task, replace(context, temperature=self.temperature), number * self.rollouts + rollout)
            for task, context in zip(tasks, await self._contexts(shop, tasks, self.skills), strict=True)
            for rollout in range(self.rollouts)
        ]
        return list(filter(None, await shop.run("skillx: rollouts", attempts)))

    async def _contexts(self, shop: Workshop, tasks: Sequence[Task], library: list[Skill]) -> list[Context]:
        builder = Builder(shop.kit, shop.seed, shop.counts)
        found = await each("skillx: retrieving", lambda t: skills_for(t.text, library, self, builder), tasks)
        return list(map(Context.of, found))
