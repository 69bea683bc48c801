"""The executor: a frozen model that acts in an environment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from skillos import plugins, seeds
from skillos.agents.episode import Context, Episode, Outcome, Turn
from skillos.agents.prompt import Prompt, for_env
from skillos.agents.referee import ModelReferee
from skillos.config.roles import ExecutorRole
from skillos.envs import Env, Observation, Task
from skillos.envs.questions import Table
from skillos.errors import InputError
from skillos.llm import Model, Reply, Request, Target
from skillos.llm.roles import Models

NO_ACTION = "No action could be read in that reply, so nothing happened."


class Executor(Protocol):
    async def run(self, task: Task, context: Context, seed: int) -> Episode:
        """Attempt `task` with `context.text` in the prompt. The episode carries its true outcome."""


class ModelExecutor:
    def __init__(self, env: Env, model: Model, settings: ExecutorRole) -> None:
        self.env, self.model, self.settings = env, model, settings
        self.prompt = Prompt(settings.prompt or for_env(env.prompts, "executor"))

    async def run(self, task: Task, context: Context, seed: int) -> Episode:
        turns: list[Turn] = []
        stop: Literal["done", "turns", "overflow"] = "turns"
        async with self.env.open(task) as game:
            start = now = await game.reset()
            while not now.done and len(turns) < self.env.max_turns:
                values = self._values(task, context, start, turns, now)
                affinity = seeds.derive(task.id, context.text)
                request = Request(
                    self.prompt(**values),
                    seeds.derive(seed, len(turns)),
                    context.temperature,
                    affinity=affinity,
                )
                reply, action = await self._act(request, values, now)
                if reply.stop == "overflow":
                    stop = "overflow"
                    break
                if action is not None:
                    now = await game.step(action)
                turns.append(Turn(action, NO_ACTION if action is None else now.text, reply.answer))
        return Episode(
            task, tuple(turns), Outcome(now.success, now.score), start.text, "done" if now.done else stop
        )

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
        return reply, self.env.read_action(reply.answer)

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
            "history": history,
            "turn": len(turns) + 1,
            "observation": now.text,
            "unread": bool(turns) and turns[-1].action is None,
            "actions": now.actions,
            "choosing": self._chooses(now),
        }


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
    if isinstance(env, Table) and env.grader == "judge":
        env.referee = ModelReferee(models)
    if not (settings.plays and env.playable):
        return Recorded(env)
    if settings.agent:
        return plugins.build("executor.agent", settings.agent, env)
    return ModelExecutor(env, models["executor"], settings)
