"""`choose` and `score` on vLLM, which is asked to write a few tokens from each fork.

One request for `prompt_logprobs` could cover a whole text, but vLLM's prefix cache does not serve those.
"""

from collections.abc import Iterator, Sequence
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
"""The likeliest tokens that are asked for where options part: the most that vLLM allows by default."""
LONGEST_RUN = 6
"""The most forks that one prompt answers. Past a wrong turn, vLLM would write the rest for nothing."""

TokenId = Annotated[str, Field(pattern=r"^token_id:\d+$")]
Run = list[Fork]
"""Forks that follow each other with no choice between them, as the tokens of a word do."""


class Listed(BaseModel):
    tokens: list[TokenId] = Field(min_length=1)
    top_logprobs: list[dict[TokenId, float]] = Field(min_length=1)

    def answers(self, run: Run) -> Iterator[tuple[Fork, Logprobs]]:
        """For as long as the written tokens keep to the run."""
        for fork, written, listed in zip(run, self.tokens, self.top_logprobs, strict=False):
            logprobs = {_number(name): value for name, value in listed.items()}
            if not logprobs.keys().isdisjoint(fork.wanted):
                yield fork, logprobs
            if _number(written) not in fork.wanted:
                return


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
    """A prompt costs vLLM's one API process far more than a written token, so forks are read in runs."""
    found = await _read_runs(server, settings, _runs(forks))
    found |= await _read_runs(server, settings, [[fork] for fork in forks if fork not in found])
    if any(fork not in found for fork in forks):
        raise CannotScore(f"{server.url} ignores allowed_token_ids, so it cannot score a given text")
    return [found[fork] for fork in forks]


def _runs(forks: Sequence[Fork]) -> list[Run]:
    runs: list[Run] = []
    for fork in forks:
        if runs and len(runs[-1]) < LONGEST_RUN and _leads_only_to(runs[-1][-1], fork):
            runs[-1].append(fork)
        else:
            runs.append([fork])
    return runs


def _leads_only_to(fork: Fork, following: Fork) -> bool:
    return len(fork.wanted) == 1 and following.tokens == fork.tokens + fork.wanted


async def _read_runs(server: Server, settings: Role, runs: Sequence[Run]) -> dict[Fork, Logprobs]:
    """Runs that want the same tokens share a request."""
    batches = grouped(runs, lambda run: tuple(fork.wanted for fork in run)).values()
    return dict(chain(*await together(_read_batch(server, settings, batch) for batch in batches)))


async def _read_batch(server: Server, settings: Role, runs: Sequence[Run]) -> list[tuple[Fork, Logprobs]]:
    """The token that vLLM picks is always listed, with its log-probability from before the restriction."""
    wanted = [fork.wanted for fork in runs[0]]
    body = {
        "model": settings.model,
        "prompt": [run[0].tokens for run in runs],
        "max_tokens": len(wanted),
        "temperature": 0,
        "allowed_token_ids": sorted(set(chain(*wanted))),
        "logprobs": LISTED if len(wanted[-1]) > 1 else 1,
        "return_tokens_as_token_ids": True,
    }
    choices = sorted((await server.ask("completions", body, Completion)).choices, key=lambda c: c.index)
    if len(choices) != len(runs):
        raise Fault(f"{server.url} answered {len(choices)} of {len(runs)} prompts")
    return [
        answer for run, choice in zip(runs, choices, strict=True) for answer in choice.logprobs.answers(run)
    ]


def _number(token: str) -> int:
    return int(token.removeprefix("token_id:"))
