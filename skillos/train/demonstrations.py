"""Examples for the supervised warm start: the user's own, or ones that show only the form of a call."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from skillos import seeds
from skillos.agents import Context
from skillos.agents.curator import Curator
from skillos.errors import InputError
from skillos.llm import Message
from skillos.methods.loop import together
from skillos.skills import Skill, SkillRepo
from skillos.skills.calls import format_call
from skillos.tables import json_rows
from skillos.train.rollouts import Rollouts

ROLES = ("system", "user", "assistant")


@dataclass(frozen=True)
class Demonstration:
    prompt: list[Message]
    reply: str


@cache
def read_demonstrations(path: Path) -> list[Demonstration]:
    demonstrations = []
    for place, row in json_rows(path):
        listed = row.get("messages")
        match [_message(place, message) for message in listed] if isinstance(listed, list) else None:
            case [*prompt, {"role": "assistant", "content": reply}] if prompt:
                demonstrations.append(Demonstration(prompt, reply))
            case _:
                raise InputError(f"{place}: expected 'messages' that end with the assistant's reply")
    if not demonstrations:
        raise InputError(f"{path} has no demonstrations")
    return demonstrations


async def demonstrations(rollouts: Rollouts, numbers: range) -> list[Demonstration]:
    """The numbered demonstrations of an endless series."""
    config = rollouts.config
    if not (path := config.train.warm_start.path):
        return await together(_example(rollouts, number) for number in numbers)
    given = read_demonstrations(path)
    passes = {n // len(given) for n in numbers}
    shuffled = {p: seeds.rng(config.seed, "warm start", p).sample(given, len(given)) for p in passes}
    return [shuffled[n // len(given)][n % len(given)] for n in numbers]


async def _example(rollouts: Rollouts, number: int) -> Demonstration:
    """A real episode from somewhere in a training group, answered with the environment's example skill."""
    config, seed = rollouts.config, seeds.derive(rollouts.config.seed, "warm start", number)
    tasks = rollouts.groups[-1 - number]  # groups that GRPO will not meet
    tasks = tasks[: 1 + number % len(tasks)]
    skills = [rollouts.env.example_skill(task, seeds.derive(seed, task.id)) for task in tasks]
    *earlier, new = filter(None, skills)
    repo = SkillRepo({skill.name: skill for skill in earlier}.values())
    context = Context.of(repo.search(tasks[-1].text, config.retrieval.k))
    episode = await rollouts.executor.run(tasks[-1], context, seed)
    verdict = await rollouts.judge(episode, seed)
    curator = Curator(rollouts.kit.models["curator"], config.curator)
    request = curator.request(replace(episode, outcome=None), verdict, context.skills, seed)
    return Demonstration(list(request.messages), _insert_call(new))


def _insert_call(skill: Skill) -> str:
    content = f"---\ndescription: {skill.description}\n---\n{skill.body}"
    return format_call("insert_skill", {"skill_name": skill.name, "content": content})


def _message(place: str, message: object) -> Message:
    """A chat template would drop an unknown role without a word, and only `content` is trained on."""
    match message:
        case {"tool_calls": calls} if calls:
            raise InputError(f"{place}: write calls in 'content', as the curator does, not in 'tool_calls'")
        case {"role": str(role), "content": str(content)} if role.strip().lower() in ROLES:
            return {"role": role.strip().lower(), "content": content}
    raise InputError(f"{place}: each message needs a text 'content' and a 'role' among {', '.join(ROLES)}")
