"""Read-time briefing: store successful episodes whole, and condense the nearest for each new task."""

from dataclasses import dataclass
from typing import Any, ClassVar

from pydantic import PositiveInt

from skillos.agents import Context, Episode, Verdict
from skillos.envs import Task
from skillos.methods.builder import Builder
from skillos.methods.retrieval import Retrieving, Texts
from skillos.skills import Edit, Skill
from skillos.stream.method import Lesson


@dataclass
class Briefing(Retrieving):
    episodes: PositiveInt = 3
    """Stored episodes behind one briefing, within `retrieval.k`."""

    learns: ClassVar = True
    roles: ClassVar = ("builder",)

    def __post_init__(self) -> None:
        self.restore({"episodes": []})

    async def recall(self, task: Task, seed: int) -> Context:
        names = await self.find_keys(self._tasks, task.text, seed)
        if not (nearest := tuple(self.repo[name] for name in names[: self.episodes])):
            return Context()
        traces = "\n\n".join(f"Task: {stored.description}\n{stored.body}" for stored in nearest)
        briefing = await Builder(self.kit, seed).write(
            "briefing/brief", {"episodes": traces, "task": task.text}
        )
        return Context(briefing, nearest) if briefing else Context(malformed=1)

    async def learn(self, episode: Episode, verdict: Verdict, context: Context, seed: int) -> Lesson:
        if not verdict.success:
            return Lesson(size=len(self.repo))
        stored = self._keep(" ".join(episode.task.text.split()), episode.trajectory)
        return Lesson((Edit("insert_skill", after=stored),), len(self.repo))

    def state(self) -> dict[str, Any]:
        return {"episodes": [[stored.description, stored.body] for stored in self.repo.values()]}

    def restore(self, state: dict[str, Any]) -> None:
        self.repo: dict[str, Skill] = {}
        self._tasks = Texts()
        for task, trajectory in state["episodes"]:
            self._keep(task, trajectory)

    def _keep(self, task: str, trajectory: str) -> Skill:
        stored = Skill(f"episode-{len(self.repo) + 1}", task, trajectory)
        self.repo[stored.name] = stored
        self._tasks.put(stored.name, task)
        return stored
