"""The reward: r = r_task + r_function_call + 0.1 r_content + 0.05 r_compression, by default.

Each term scores one task of a rollout at a time, and its value for the rollout is the mean of those scores.
"""

from dataclasses import dataclass
from typing import Protocol

from skillos import plugins
from skillos.agents.judges import ContentJudge
from skillos.errors import InputError
from skillos.llm.roles import Models
from skillos.methods.records import Record
from skillos.rewards.compression import compression
from skillos.rewards.content import Content
from skillos.rewards.function_call import FunctionCall
from skillos.rewards.task import task


class Score(Protocol):
    async def __call__(self, record: Record, seed: int) -> float | None:
        """None means that a judge gave no verdict, which is not the same as a bad one."""


@dataclass(frozen=True)
class Term:
    name: str
    weight: float
    score: Score
    delay: int = 0
    """How many tasks pass before a curation can affect this score. That many first tasks are not scored."""


def make_terms(models: Models, replay: Score | None = None) -> list[Term]:
    """`replay` scores the term of that name, which needs the environment."""
    weights = models.config.rewards
    terms = [
        Term("task", weights.task, task, delay=1),
        Term("function_call", weights.function_call, FunctionCall(weights.silence)),
        Term("compression", weights.compression, compression),
    ]
    if weights.content:  # the others cost nothing, and are logged even when they weigh nothing
        judge = ContentJudge(models["content_judge"], models.config.content_judge)
        terms.append(Term("content", weights.content, Content(judge)))
    if replay:
        terms.append(Term("replay", weights.replay, replay, delay=1))
    for name, custom in weights.custom.items():
        if name in type(weights).model_fields:
            raise InputError(f"rewards.custom.{name}: that name is a built-in term's")
        if custom.weight:
            options = custom.model_dump(by_alias=True, exclude={"weight", "delay"})
            terms.append(
                Term(name, custom.weight, plugins.build(f"rewards.custom.{name}", options), custom.delay)
            )
    return terms
