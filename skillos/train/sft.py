"""Examples for the supervised warm start: the user's own, or ones that show only the form of a call."""

from collections.abc import Callable, Coroutine, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any

from skillos.config import Config
from skillos.config.train import WarmStart
from skillos.core import seeds
from skillos.core.concurrency import together
from skillos.envs import Task
from skillos.errors import InputError
from skillos.llm import Message
from skillos.methods.skillos import SkillOS
from skillos.skills import Skill
from skillos.skills.calls import format_call
from skillos.skills.skill import MAX_NAME_CHARS, slug
from skillos.tables import json_rows
from skillos.train.player import Player

MOST_STEPS, MOST_CHARS = 8, 240
"""Of an example procedure, so that it fits in a small curator's reply."""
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


def warm_steps(warm: WarmStart) -> Iterator[tuple[range, float]]:
    """Each step's demonstrations, by number, and its learning rate."""
    for step in range(warm.steps):
        yield range(step * warm.batch, (step + 1) * warm.batch), warm.learning_rate * (1 - step / warm.steps)


async def demonstrations(
    config: Config, example: Callable[[int], Coroutine[Any, Any, Demonstration]], numbers: range
) -> list[Demonstration]:
    """The numbered demonstrations of an endless series: the user's own, or else those of `example`."""
    if not (path := config.train.warm_start.path):
        return await together(map(example, numbers))
    given = read_demonstrations(path)
    passes = {n // len(given) for n in numbers}
    shuffled = {p: seeds.rng(config.seed, "warm start", p).sample(given, len(given)) for p in passes}
    return [shuffled[n // len(given)][n % len(given)] for n in numbers]


async def example_call(player: Player, number: int) -> Demonstration:
    """A real episode from somewhere in a training group, answered with the environment's example skill."""
    config, seed = player.config, seeds.derive(player.config.seed, "warm start", number)
    tasks = player.groups[-1 - number]  # groups that GRPO will not meet
    tasks = tasks[: 1 + number % len(tasks)]
    *earlier, new = await together(example_skill(player, task, seeds.derive(seed, task.id)) for task in tasks)
    method = SkillOS(player.kit)
    method.plant(list({skill.name: skill for skill in earlier}.values()))
    method.evict()
    context = await method.recall(tasks[-1], seed)
    episode = await player.executor.run(tasks[-1], context, seed)
    verdict = await player.judge(episode, seed)
    blind = replace(episode, outcome=None)
    request = method.curator.request(blind, verdict, context.skills, seed, method.library_index())
    calls, rng = config.train.warm_start.calls, seeds.rng(seed, "call")
    edit = player.env.example_reply(tasks[-1], episode.actions, method.repo, seed)
    if edit and edit.after:
        on_stored = [call for call in calls if call != "insert"]
        kind = rng.choice(on_stored) if edit.before and on_stored else "insert"
        return Demonstration(list(request.messages), _call(kind, edit.after.name, edit.after))
    kind = rng.choice(calls) if context.skills else "insert"
    return Demonstration(list(request.messages), _call(kind, _name(kind, new, context.skills), new))


async def example_skill(player: Player, task: Task, seed: int) -> Skill:
    """The environment's example, or else a procedure of steps drawn at random."""
    if skill := player.env.example_skill(task, seed):
        return skill
    name = task.text if len(task.text) <= MAX_NAME_CHARS else " ".join(task.text.split()[:8])
    steps = ", ".join(await _mixed_steps(player, task, seed))
    return Skill.create(name if slug(name) else "task", task.text[:200], steps or "Act.")


async def _mixed_steps(player: Player, task: Task, seed: int) -> list[str]:
    """Each step is this task's or another task's with equal odds, and one step in five is left out.

    GRPO can teach only what the replies of a group differ in. Examples of two or three steps are too
    short: the curator then learns skills that suit every task alike.
    """
    rng, own = seeds.rng(seed), await _actions(player, task)
    places, steps = min(len(own) or MOST_STEPS, MOST_STEPS), []
    for place in range(places):
        other = rng.choice(player.groups[-rng.randint(1, 1000)])
        actions = own if rng.random() < 0.5 else await _actions(player, other)
        if actions and rng.random() < 0.8:
            steps.append(actions[int((place + 0.5) / places * len(actions))][:MOST_CHARS])
    return [step for step, end in zip(steps, accumulate(map(len, steps)), strict=True) if end <= MOST_CHARS]


async def _actions(player: Player, task: Task) -> list[str]:
    """Without the quotes of a logged tool call, which a small model forgets to escape in its own."""
    transcript = await player.env.transcript(task)
    steps = transcript.steps if transcript else ()
    return [" ".join(step.action.replace('"', "").split()) for step in steps if step.action]


def _name(kind: str, new: Skill, recalled: Sequence[Skill]) -> str:
    if kind != "insert":
        return recalled[0].name
    # The tool makes the slug. A small model that had to would spell it many ways, which is only noise.
    return new.description if new.name == slug(new.description) else new.name


def _call(kind: str, name: str, new: Skill) -> str:
    content = f"---\ndescription: {new.description}\n---\n{new.body}"
    rest = {"insert": {"content": content}, "update": {"new_content": content}, "delete": {}}[kind]
    return format_call(f"{kind}_skill", {"skill_name": name, **rest})


def _message(place: str, message: object) -> Message:
    """A chat template would drop an unknown role without a word, and only `content` is trained on."""
    match message:
        case {"tool_calls": calls} if calls:
            raise InputError(f"{place}: write calls in 'content', as the curator does, not in 'tool_calls'")
        case {"role": str(role), "content": str(content)} if role.strip().lower() in ROLES:
            return {"role": role.strip().lower(), "content": content}
    raise InputError(f"{place}: each message needs a text 'content' and a 'role' among {', '.join(ROLES)}")
