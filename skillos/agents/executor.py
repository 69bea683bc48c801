"""The executor: a frozen model that acts in an environment."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

from skillos.agents.command import CommandExecutor
from skillos.agents.episode import Context, Episode, Outcome, Turn
from skillos.agents.talk import Talk, as_written, read_reply
from skillos.config.roles import ExecutorRole
from skillos.core import plugins, seeds
from skillos.envs import Env, Observation, Task
from skillos.envs.tools import reply_action
from skillos.errors import InputError
from skillos.llm import Message, Model, Reply, Request, Target
from skillos.llm.prompt import Prompt, cut_middle, for_env
from skillos.llm.roles import Models
from skillos.llm.tool_messages import as_text

NO_ACTION = "No action could be read in that reply, so nothing happened."
REASONING_CHARS = 50_000
"""About what fits in the paper's prompt of the curator."""


class Executor(Protocol):
    async def run(self, task: Task, context: Context, seed: int) -> Episode:
        """Attempt `task` with `context.text` in the prompt. The episode carries its true outcome."""


class ModelExecutor:
    """Prompts the model once a turn, with the task, the recalled skills and the latest turns."""

    def __init__(self, env: Env, model: Model, settings: ExecutorRole) -> None:
        self.env, self.model, self.settings = env, model, settings
        self.prompt = Prompt(settings.prompt or for_env(env.prompts, "executor"))

    async def run(self, task: Task, context: Context, seed: int) -> Episode:
        turns: list[Turn] = []
        async with self.env.play(task, seed) as game:
            start = now = await game.reset()
            while not now.done and len(turns) < self.most_turns:
                values = self._values(task, context, start, turns, now)
                request = self.request(self.prompt(**values), task, context, seeds.derive(seed, len(turns)))
                reply, action = await self._act(request, values, now)
                if reply.stop == "overflow":
                    return overflowed(task, context, start, turns)
                if action is not None:
                    now = await game.step(action)
                turns.append(self._turn(reply, action, now))
        return ended(task, start, turns, now)

    @property
    def most_turns(self) -> int:
        return min(self.env.max_turns, self.settings.max_turns or self.env.max_turns)

    def request(self, messages: Sequence[Message], task: Task, context: Context, seed: int) -> Request:
        affinity = seeds.derive(task.id, context.text)
        return Request(messages, seed, context.temperature, affinity=affinity, thinking=context.thinking)

    def target(
        self,
        task: Task,
        context: Context,
        start: Observation,
        turns: Sequence[Turn],
        now: Observation,
        action: str,
    ) -> Target:
        """What the model would have to write, at this point of an episode, to take `action`."""
        values = self._values(task, context, start, turns, now)
        options = () if now.free_text else now.actions
        if self._chooses(now):
            lead_in = f"{self.prompt.block('lead_in', **values)} ".lstrip()
            return Target(self.prompt(**values), lead_in, action, options)
        before, after = self.env.action_form
        return Target(self.prompt(**values), before, action + after, [option + after for option in options])

    async def _act(
        self, request: Request, values: dict[str, Any], now: Observation
    ) -> tuple[Reply, str | None]:
        if self._chooses(now):
            reply = await self.model.choose(request, self.prompt.block("lead_in", **values), now.actions)
            return reply, reply.text
        reply = await self.model.generate(request)
        action = self.env.read_action(reply.answer)
        return reply, reply.answer if action is None and self.settings.verbatim else action

    def _turn(self, reply: Reply, action: str | None, now: Observation) -> Turn:
        thinking = reply.text.removesuffix(reply.answer).strip() if self.settings.keep_thinking else ""
        seen = NO_ACTION if action is None else now.text
        turn = Turn(action, seen, reply.answer, cut=reply.stop == "length", thinking=thinking)
        if self.env.max_turns > 1 or action is None:
            return turn
        before = reply.text[: max(0, reply.text.rfind(action))]
        reasoning = re.sub(r"\s*(</?think>|<action>\s*\Z)\s*", "\n", before).strip()
        return replace(turn, reasoning=cut_middle(reasoning, REASONING_CHARS))

    def _chooses(self, now: Observation) -> bool:
        return self.settings.act == "choose" and bool(now.actions) and not now.free_text

    def _values(
        self, task: Task, context: Context, start: Observation, turns: Sequence[Turn], now: Observation
    ) -> dict[str, Any]:
        """The variables of the prompt template."""
        seen = [start.text, *(turn.observation for turn in turns)]
        history = [
            {"number": number + 1, "observation": seen[number], "action": turns[number].action or "(none)"}
            for number in range(max(0, len(turns) - self.settings.history), len(turns))
        ]
        return {
            "task": task.text,
            "skills": context.text,
            "tools": self.env.tools,
            "background": self.env.background(task),
            "answer_form": self.env.answer_form,
            "history": history,
            "turn": len(turns) + 1,
            "observation": now.text,
            "unread": bool(turns) and turns[-1].action is None,
            "actions": now.actions,
            "choosing": self._chooses(now),
        }


class ToolExecutor(ModelExecutor):
    """Holds one growing conversation, in which the model calls tools and answers the user.

    Each call is a turn of the episode, and so is each reply that holds none.
    """

    async def run(self, task: Task, context: Context, seed: int) -> Episode:
        turns: list[Turn] = []
        async with self.env.play(task, seed) as game:
            start = now = await game.reset()
            talk = Talk(self.prompt(**self._values(task, context, start, (), start)))
            while not now.done and talk.replies < self.most_turns:
                request = self.request(talk.messages, task, context, seeds.derive(seed, talk.replies))
                reply = await self.model.generate(self._offering(request, now))
                if reply.stop == "overflow":
                    return overflowed(task, context, start, turns)
                first, (said, actions) = len(turns), self._read(reply, now)
                for action in actions:
                    if action is not None and not now.done:
                        now = await game.step(action)
                    turn = self._turn(reply, action, now)
                    turns.append(
                        replace(turn, said=said) if len(turns) == first else Turn(action, turn.observation)
                    )
                talk.add(turns[first:], reply.native_calls, reply.native_fields)
        return ended(task, start, turns, now)

    def target(
        self,
        task: Task,
        context: Context,
        start: Observation,
        turns: Sequence[Turn],
        now: Observation,
        action: str,
    ) -> Target:
        talk = Talk(self.prompt(**self._values(task, context, start, (), start)))
        for turn in turns:
            talk.add([turn])
        request = self._offering(Request(talk.messages), now)
        return Target(request.messages, "", as_written(action), tools=request.tools)

    def _read(self, reply: Reply, now: Observation) -> tuple[str, list[str | None]]:
        said, actions = read_reply(reply, now.tools)
        if self.settings.verbatim and not any(actions):
            return "", [reply_action(reply.answer)]
        return said, actions

    def _offering(self, request: Request, now: Observation) -> Request:
        if self.settings.native_tools and now.tools:
            return replace(request, tools=now.tools, offers_tools=True)
        return replace(request, messages=as_text(request.messages, now.tools))


def ended(task: Task, start: Observation, turns: Sequence[Turn], now: Observation) -> Episode:
    stop: Literal["done", "turns", "length"] = "length" if turns and turns[-1].cut else "turns"
    outcome = Outcome(now.success, now.score)
    return Episode(task, tuple(turns), outcome, start.text, "done" if now.done else stop, True, now.feedback)


def overflowed(task: Task, context: Context, start: Observation, turns: Sequence[Turn]) -> Episode:
    """With skills in the prompt this is the method's failure. Without any, the task counts as missing."""
    stop: Literal["skills_overflow", "overflow"] = "skills_overflow" if context.text else "overflow"
    return Episode(task, tuple(turns), Outcome(False, 0.0), start.text, stop)


@dataclass(frozen=True)
class Recorded:
    """Plays nothing: each episode is the environment's transcript, whatever skills were recalled."""

    env: Env

    async def run(self, task: Task, context: Context, seed: int) -> Episode:
        transcript = await self.env.transcript(task)
        if not (transcript and transcript.steps):
            raise InputError(f"with executor.plays=false every task needs a solution, and {task.id} has none")
        turns = tuple(Turn(step.action, step.after.text, said=step.said) for step in transcript.steps)
        end = transcript.steps[-1].after
        return Episode(task, turns, Outcome(end.success, end.score), transcript.start.text, played=False)


def make_executor(env: Env, models: Models) -> Executor:
    settings = models.config.executor
    env.connect(models)
    if not (settings.plays and env.playable):
        return Recorded(env)
    if settings.agent:
        return plugins.build("executor.agent", settings.agent, env)
    if settings.command:
        return CommandExecutor(env, models.config)
    return model_executor(env, models)


def model_executor(env: Env, models: Models) -> ModelExecutor:
    kind = ToolExecutor if env.calls_tools else ModelExecutor
    return kind(env, models["executor"], models.config.executor)
