"""What lets a server answer most of each turn's prompt from its cache."""

from contextlib import nullcontext
from dataclasses import dataclass
from itertools import cycle

import pytest

from skillos.agents import Context
from skillos.agents.executor import make_executor
from skillos.envs import Env, Observation, Task
from tests.helpers import models, text_of
from tests.mock_server import Mock, said

TASK, SKILLS = Task("0", "Put a café mug on the desk."), "Look on the shelves first.\n\nThen in the sink."


@dataclass(kw_only=True)
class Changing(Env):
    """Its text and its actions are new on every turn."""

    turn: int = 0

    def tasks(self, split):
        return [TASK]

    def open(self, task):
        return nullcontext(self)

    async def reset(self):
        return await self.step("")

    async def step(self, action):
        self.turn += 1
        return Observation(f"Room {self.turn}.", tuple(f"go to door {n}" for n in range(self.turn - 1)))


@pytest.mark.parametrize("prompts", ["alfworld", "webshop", "generic", "reasoning"])
async def test_every_turn_goes_to_one_replica_with_the_same_bytes_through_task_and_skills(prompts):
    replies = cycle(["<action>go to door 0</action>", "No action here.", "<action>look</action>"])
    env = Changing(max_turns=12)  # past the history, and past one digit
    env.prompts = prompts
    first, second = (Mock(reply=lambda body: said(next(replies))) for _ in range(2))
    async with (
        first.serving(),
        second.serving(),
        models({"executor": {"model": "m", "base_url": [first.url, second.url]}}) as roles,
    ):
        await make_executor(env, roles).run(TASK, Context(SKILLS), 0)
    assert sorted([len(first.bodies), len(second.bodies)]) == [0, 12]
    texts = [text_of(body["messages"]) for body in first.bodies + second.bodies]
    end = max(texts[0].index(part) + len(part) for part in (TASK.text, SKILLS))
    assert len({text[:end] for text in texts}) == 1
