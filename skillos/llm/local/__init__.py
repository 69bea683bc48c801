"""Models that run in this process, through transformers, on a CPU or a GPU."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial

import torch

from skillos.config.roles import Role, Source
from skillos.llm.base import Message, Reply, Request, Sampled, Scores, Target, Usage
from skillos.llm.chat import Chat
from skillos.llm.likelihood import (
    Logprobs,
    Path,
    Tokens,
    continuations,
    likelihood,
    passes,
    path_of,
    pick,
    told_apart,
)
from skillos.llm.local.batching import Batcher
from skillos.llm.local.network import Network
from skillos.llm.local.sampling import PASS_TOKENS, Draft, Sampling, sample
from skillos.llm.local.scoring import read


class Host:
    """Loads each set of weights once, however many roles and adapters use it."""

    def __init__(self) -> None:
        self.batcher = Batcher()
        self._networks: dict[tuple[object, ...], Network] = {}

    def network(self, settings: Source) -> Network:
        network = Network(settings)
        return self._networks.setdefault((network.name, network.device, network.dtype), network)

    def model(self, settings: Role) -> "LocalModel":
        return LocalModel(self.network(settings), self.batcher, settings)


@dataclass(frozen=True)
class Generate:
    network: Network
    adapter: str | None
    sampling: Sampling
    max_batch: int
    quick = False

    def run(self, drafts: list[Draft], wanted: Callable[[], bool]) -> list[Draft]:
        with self.network.using(self.adapter) as model, torch.inference_mode():
            sample(model, drafts, self.sampling, self.network.stop_tokens, wanted)
        return drafts


@dataclass(frozen=True)
class Read:
    network: Network
    adapter: str | None
    max_batch: int
    quick = True

    def run(self, jobs: list[list[Path]], wanted: Callable[[], bool]) -> list[list[dict[int, Logprobs]]]:
        paths = [path for job in jobs for path in job]
        budget = PASS_TOKENS + min(len(path.tokens) for path in paths)
        with self.network.using(self.adapter) as model, torch.inference_mode():
            seen = iter(read(model, paths, budget))
        return [[next(seen) for _ in job] for job in jobs]


class LocalModel:
    def __init__(self, network: Network, batcher: Batcher, settings: Role) -> None:
        self.network, self.batcher, self.settings = network, batcher, settings

    @cached_property
    def chat(self) -> Chat:
        return self._chat(self.settings.thinking)

    async def generate(self, request: Request) -> Reply:
        thinking = self.settings.thinking if request.thinking is None else request.thinking
        prompt = self._chat(thinking).encode(request.messages, request.tools if request.offers_tools else ())
        room = min(self.settings.max_tokens, self.network.context - len(prompt))
        if room < 1:
            return Reply("", "overflow")
        sampling = Sampling(self._temperature(request), self.settings.top_p, self.settings.top_k)
        work = Generate(self.network, self.settings.adapter, sampling, self.settings.concurrency)
        draft = Draft(prompt, room, random.Random(request.seed), self.chat.encode_text(request.prediction))
        if (request.schema or request.calls) and self.settings.constrained:
            draft.constraint = self.network.grammars.constraint(
                request, thinking, self.chat.opens_thinking(prompt)
            )
        await self.batcher.submit(work, draft, len(prompt) + room)
        shortened = draft.constraint and draft.constraint.shortened
        sampled = Sampled(prompt, tuple(draft.reply), tuple(draft.logprobs))
        return self.chat.reply(sampled, ended=draft.reply[-1] in self.network.stop_tokens and not shortened)

    async def choose(self, request: Request, lead_in: str, options: Sequence[str]) -> Reply:
        prompt = self._chat(False).encode(request.messages)
        start, *endings = continuations(self._encode, f"{lead_in} ".lstrip(), options)
        if len(prompt + start) + max(map(len, endings)) > self.network.context:
            return Reply("", "overflow")
        paths = [path_of(prompt + start, ending, ()) for ending in told_apart(endings)]
        scored = [
            [(fork.token, seen[fork.place][fork.token]) for fork in path.forks]
            for path, seen in zip(paths, await self._read(paths), strict=True)
        ]
        index = pick(scored, self._temperature(request), random.Random(request.seed))
        return Reply(options[index], usage=Usage(1, len(prompt), len(start + endings[index])))

    async def score(self, targets: Sequence[Target]) -> Scores:
        paths = []
        for target in targets:
            start, text, *options = continuations(
                self._encode, target.lead_in, [target.text, *target.options]
            )
            paths.append(
                path_of(self._chat(False).encode(target.messages, target.tools) + start, text, options)
            )
        if max(len(path.tokens) for path in paths) >= self.network.context:
            return Scores(())
        likelihoods = tuple(map(likelihood, paths, await self._read(paths)))
        return Scores(likelihoods, Usage(1, sum(map(len, passes(paths)))))

    def count(self, text: str | Sequence[Message]) -> int:
        return self.chat.count(text)

    async def close(self) -> None:
        pass

    async def _read(self, paths: list[Path]) -> list[dict[int, Logprobs]]:
        work = Read(self.network, self.settings.adapter, self.settings.concurrency)
        return await self.batcher.submit(work, paths, max(len(path.tokens) for path in paths))

    @cached_property
    def _chat(self) -> Callable[[bool], Chat]:
        """With thinking on or off."""
        return cache(partial(Chat, self.network.tokenizer))

    @cached_property
    def _encode(self) -> Callable[[str], Tokens]:
        """The same options come up at turn after turn."""
        return lru_cache(4096)(self.chat.encode_text)

    def _temperature(self, request: Request) -> float:
        return self.settings.temperature if request.temperature is None else request.temperature
