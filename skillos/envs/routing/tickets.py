"""Routing with true labels: each message goes to its own category, spelt as in the table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from skillos.core import seeds
from skillos.envs.game import Task
from skillos.envs.routing import Routing
from skillos.skills import Edit, Skill, SkillRepo
from skillos.skills.skill import portable_name


@dataclass(kw_only=True)
class Tickets(Routing):
    """The executor chooses among all of the table's categories, so what is learnt routes real messages."""

    about: ClassVar = (
        "An agent sends each customer message to the team for its subject. It cannot answer the customer, so "
        'all that helps it is a short rule with the exact name of the team, as in "Send to team power_bill."'
    )
    tools: ClassVar = {"route": "answer with one team's name"}

    @cached_property
    def teams(self) -> tuple[str, ...]:
        return tuple(sorted(self._teams.values()))

    def example_skill(self, task: Task, seed: int) -> Skill:
        """For the library in a warm start's prompt."""
        return Skill.create(self._team(task), task.text[:200], self.advice([self._team(task)]))

    def example_reply(self, task: Task, actions: Sequence[str], library: SkillRepo, seed: int) -> Edit:
        """Each choice has equal odds: the executor's team or the feedback's, to cut the message, to merge."""
        rng, message = seeds.rng(seed), " ".join(task.text[:200].split())
        team = rng.choice([*actions[:1], self._team(task)])
        description = rng.choice([message, _opening(message)])
        stored = library.get(portable_name(self._team(task)))
        if stored and rng.random() < 0.5:
            description += f" Earlier: {_opening(stored.description)}"
        return Edit(
            "update_skill" if stored else "insert_skill",
            stored,
            Skill(team, description, self.advice([team])),
        )

    @cached_property
    def _teams(self) -> dict[str, str]:
        return {
            name: self._rows[int(tasks[0].id)]["category"].strip()
            for name, tasks in self._by_category.items()
        }


def _opening(text: str) -> str:
    """A small model learns to stop early far sooner than to pick out key words."""
    return " ".join(text.split()[:10])
