"""`choose` and `score` on vLLM, which is asked for one token at each fork.

One request for `prompt_logprobs` could cover a whole text, but vLLM's prefix cache does not serve those.
"""

from collections.abc import Sequence
from functools import cache, partial
from itertools import chain
from typing import Annotated

from pydantic import BaseModel, Field

from skillos.config.roles import Role
from skillos.core.concurrency import together
from skillos.core.sequences import grouped
from skillos.errors import Fault, InputError
from skillos.llm import tokens
from skillos.llm.base import CannotScore, Message, Reply, Request, Scores, Target, defuse
from skillos.llm.likelihood import Fork, Logprobs, Ranker, Tokens
from skillos.llm.remote.connection import Server
from skillos.llm.remote.wire import defused
from skillos.llm.tool_messages import Tool

LISTED = 20
"""The likeliest tokens that are asked for at each fork: the most that vLLM allows by default."""


class Listed(BaseModel):
    top_logprobs: list[dict[Annotated[str, Field(pattern=r"^token_id:\d+$")], float]] = Field(min_length=1)

    @property
    def by_token(self) -> Logprobs:
        return {int(name.removeprefix("token_id:")): value for name, value in self.top_logprobs[0].items()}


class Choice(BaseModel):
    index: int
    logprobs: Listed


class Completion(BaseModel):
    choices: list[Choice] = Field(min_length=1)


async def require_vllm(server: Server, need: str, remedy: str) -> None:
    provider, _ = await server.describe()
    if provider != "vllm":
        raise CannotScore(
            f"{need} needs the likelihood of a given text, which only vLLM reports and {server.url}"
            f" is not; {remedy}, or run the model in this process"
        )


async def choose(
    server: Server, settings: Role, request: Request, lead_in: str, options: Sequence[str]
) -> Reply:
    await require_vllm(server, "act=choose", "set executor.act=generate")
    temperature = settings.temperature if request.temperature is None else request.temperature
    return await _ranker(server, settings, "act=choose").choose(request, lead_in, options, temperature)


async def score(server: Server, settings: Role, targets: Sequence[Target]) -> Scores:
    await require_vllm(server, "replay", "serve the executor with vLLM")
    return await _ranker(server, settings, "replay").score(targets)


def _ranker(server: Server, settings: Role, need: str) -> Ranker:
    vocabulary = tokens.vocabulary(settings.tokenizer, settings.model)
    lacking = InputError(
        f"{need} needs the tokenizer and chat template of {settings.model}: set executor.tokenizer"
        " to its hub id or folder"
    )
    if not vocabulary:
        raise lacking
    encode = cache(vocabulary.encode)

    def encode_prompt(messages: Sequence[Message], tools: Sequence[Tool]) -> Tokens:
        prompt = vocabulary.render(defused(messages), False, tools)
        if not prompt:
            raise lacking
        return encode(prompt)

    return Ranker(encode_prompt, lambda text: encode(defuse(text)), partial(_read, server, settings))


async def _read(server: Server, settings: Role, forks: Sequence[Fork]) -> list[Logprobs]:
    """Forks that want the same tokens share a request, which spares vLLM's API process some work."""
    batches = list(grouped(forks, lambda fork: fork.wanted).values())
    answers = await together(_read_batch(server, settings, batch) for batch in batches)
    found = dict(zip(chain(*batches), chain(*answers), strict=True))
    return [found[fork] for fork in forks]


async def _read_batch(server: Server, settings: Role, forks: Sequence[Fork]) -> list[Logprobs]:
    """The token that vLLM picks is always listed, with its log-probability from before the restriction."""
    wanted = forks[0].wanted
    body = {
        "model": settings.model,
        "prompt": [fork.tokens for fork in forks],
        "max_tokens": 1,
        "temperature": 0,
        "allowed_token_ids": wanted,
        "logprobs": LISTED,
        "return_tokens_as_token_ids": True,
    }
    choices = (await server.ask("completions", body, Completion)).choices
    if len(choices) != len(forks):
        raise Fault(f"{server.url} answered {len(choices)} of {len(forks)} prompts")
    answers = [choice.logprobs.by_token for choice in sorted(choices, key=lambda choice: choice.index)]
    if any(logprobs.keys().isdisjoint(wanted) for logprobs in answers):
        raise CannotScore(f"{server.url} ignores allowed_token_ids, so it cannot score a given text")
    return answers
