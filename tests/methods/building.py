"""A workshop for tests: an environment that is only a list of tasks, and an executor that follows a rule."""

import json
from dataclasses import dataclass, field

from skillos import methods
from skillos.agents import Episode, Outcome, Turn
from skillos.envs import Env, Task
from skillos.llm import Usage
from skillos.llm.usage import charge
from skillos.methods import Kit
from skillos.methods.offline import prepare
from skillos.skills import Skill, SkillRepo
from tests.helpers import Scripted, Words, models

TOOLS = {"go to": "go to PLACE", "heat": "heat OBJECT", "cool": "cool OBJECT"}


@dataclass(kw_only=True)
class Kitchen(Env):
    size: int = 6
    tools: dict = field(default_factory=lambda: TOOLS)

    def tasks(self, split):
        if split == "all":
            return [task for part in ("train", "val", "test") for task in self.tasks(part)]
        kinds = [("heat", "heat an egg until warm"), ("cool", "cool some wine in ice")] * self.size
        return [Task(f"{split}-{n}", f"{kinds[n][1]} {split}{n}", kinds[n][0]) for n in range(self.size)]

    def open(self, task):
        raise NotImplementedError


class Rule:
    """An executor whose success is `rule(task, context, seed)`."""

    def __init__(self, rule=lambda task, context, seed: True, turns=None):
        self.rule, self.calls = rule, []
        self.turns = turns or (lambda task, seed: (Turn("go to oven", "ok"), Turn("heat egg", "done")))

    async def run(self, task, context, seed):
        wins = bool(self.rule(task, context, seed))
        self.calls.append((task, context, seed))
        charge("executor", Usage(1, 10, 1))
        return Episode(task, self.turns(task, seed), Outcome(wins, float(wins)))


def answering(table):
    """A builder that answers by the first key of `table` that its prompt holds."""

    def script(prompt):
        answer = next(answer for key, answer in table.items() if key in prompt)
        answer = answer(prompt) if callable(answer) else answer
        return json.dumps(answer) if isinstance(answer, dict) else answer

    return Scripted(script)


def asked(model, key):
    return [prompt for prompt in model.prompts if key in prompt]


def make(name, builder=None, env=None, config=None, curator=None, **keys):
    config = {**(config or {})}
    config["method"] = {**config.get("method", {}), name: keys}
    cast = models(config, builder=builder or Scripted(), curator=curator or Scripted())
    cast.embedder = Words()
    return methods.make(name, Kit.of(env or Kitchen(), cast))


async def build(name, folder, executor, builder=None, env=None, **keys):
    method = make(name, builder, env := env or Kitchen(), **keys)
    await prepare(method, env, executor, folder, 0)
    return method


def stored(folder, name="counts"):
    return json.loads((folder / f"{name}.json").read_text())


def names(skills):
    return [skill.name for skill in skills]


def library(folder, **bodies):
    """Each keyword is a skill's name and its body."""
    SkillRepo(Skill.create(name, body, body) for name, body in bodies.items()).save(folder)
    return folder
