"""The executor: a frozen model that acts in an environment."""

from collections.abc import Sequence
from typing import Literal, Protocol

from skillos import plugins, seeds
from skillos.agents.episode import Context, Episode, Outcome, Turn
from skillos.agents.prompt import Prompt, for_env
from skillos.agents.referee import ModelReferee
from skillos.config.roles import ExecutorRole
from skillos.envs import Env, Observation, Task
from skillos.envs.questions import Table
from skillos.llm import Model, Reply, Request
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
                reply, action = await self._act(self._request(task, context, start, turns, now, seed), now)
                if reply.stop == "overflow":
                    stop = "overflow"
                    break
                if action is not None:
                    now = await game.step(action)
                turns.append(Turn(action, NO_ACTION if action is None else now.text, reply.answer))
        return Episode(
            task, tuple(turns), Outcome(now.success, now.score), start.text, "done" if now.done else stop
        )

    async def _act(self, request: Request, now: Observation) -> tuple[Reply, str | None]:
        if self._chooses(now):
            reply = await self.model.choose(request, self.prompt.block("lead_in"), now.actions)
            return reply, reply.text
        reply = await self.model.generate(request)
        return reply, self.env.read_action(reply.answer)

    def _chooses(self, now: Observation) -> bool:
        return self.settings.act == "choose" and bool(now.actions) and not now.free_text

    def _request(
        self,
        task: Task,
        context: Context,
        start: Observation,
        turns: Sequence[Turn],
        now: Observation,
        seed: int,
    ) -> Request:
        seen = [start.text, *(turn.observation for turn in turns)]
        history = [
            {"number": number + 1, "observation": seen[number], "action": turns[number].action or "(none)"}
            for number in range(max(0, len(turns) - self.settings.history), len(turns))
        ]
        messages = self.prompt(
            task=task.text,
            skills=context.text,
            history=history,
            turn=len(turns) + 1,
            observation=now.text,
            unread=bool(turns) and turns[-1].action is None,
            actions=now.actions,
            choosing=self._chooses(now),
        )
        affinity = seeds.derive(task.id, context.text)
        return Request(messages, seeds.derive(seed, len(turns)), context.temperature, affinity=affinity)


def make_executor(env: Env, models: Models) -> Executor:
    settings = models.config.executor
    if isinstance(env, Table) and env.grader == "judge":
        env.referee = ModelReferee(models)
    if settings.agent:
        return plugins.build("executor.agent", settings.agent, env)
    return ModelExecutor(env, models["executor"], settings)
