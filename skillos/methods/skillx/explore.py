"""Exploration, steered to the tools that the rollouts never used or often failed with."""

from collections.abc import Sequence

from skillos.agents import Context, Episode
from skillos.envs import Task
from skillos.llm.prompt import Prompt
from skillos.methods.builder import Answer, Builder, Text
from skillos.methods.offline import BuildContext, each, success
from skillos.methods.skillx.library import tools_used
from skillos.methods.skillx.settings import SkillXSettings


class NewTask(Answer):
    task: Text


def guidance(keys: SkillXSettings, episodes: Sequence[Episode]) -> Context:
    tools = keys.kit.tools
    kinds: dict[str, list[str]] = {"unused": [], "risky": [], "stable": []}
    for tool in tools:
        if not (uses := [episode for episode in episodes if tool in tools_used(episode, tools)]):
            kinds["unused"].append(tool)
        elif 1 - success(uses) >= keys.risky:
            kinds["risky"].append(tool)
        elif success(uses) >= keys.stable:
            kinds["stable"].append(tool)
    text = Prompt("skillx/explore").block("user", tools=tools, **kinds)
    return Context(text, temperature=keys.explore_temperature)


async def new_tasks(build: BuildContext, builder: Builder, explorations: Sequence[Episode]) -> list[Task]:
    """One task from each exploration, where the environment can pose and check it."""
    if build.pose is None:
        return []

    async def write(episode: Episode) -> NewTask | None:
        long = {"trajectory": episode.trajectory, "task": episode.task.text}
        return await builder.ask("skillx/pose", NewTask, long)

    known = {task.text for task in build.train}
    tasks = []
    for episode, new in zip(explorations, await each("skillx: new tasks", write, explorations), strict=True):
        if new and new.task not in known:
            known.add(new.task)
            tasks.append(build.pose(episode.task, new.task))
    build.counts["new_tasks"] += len(tasks)
    return tasks
