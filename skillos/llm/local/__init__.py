"""Models that run in this process, through transformers, on a CPU or a GPU."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from os.path import commonprefix

import torch

from skillos.config.roles import Role, Source
from skillos.llm.base import Message, Reply, Request, Sampled, Usage
from skillos.llm.chat import Chat
from skillos.llm.local.batching import Batcher
from skillos.llm.local.network import Network
from skillos.llm.local.packing import Tokens
from skillos.llm.local.sampling import PASS_TOKENS, Draft, Sampling, draw_from, sample
from skillos.llm.local.scoring import score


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
class Score:
    network: Network
    adapter: str | None
    max_batch: int
    quick = True

    def run(
        self, choices: list[list[tuple[Tokens, Tokens]]], wanted: Callable[[], bool]
    ) -> list[list[float]]:
        pairs = [pair for options in choices for pair in options]
        budget = PASS_TOKENS + min(len(prompt) for prompt, _ in pairs)
        with self.network.using(self.adapter) as model, torch.inference_mode():
            means = {i: row.mean().item() for rows in score(model, pairs, budget) for i, row in rows.items()}
        in_order = (means[i] for i in range(len(pairs)))
        return [[next(in_order) for _ in options] for options in choices]


class LocalModel:
    def __init__(self, network: Network, batcher: Batcher, settings: Role) -> None:
        self.network, self.batcher, self.settings = network, batcher, settings

    @cached_property
    def chat(self) -> Chat:
        return Chat(self.network.tokenizer, self.settings.thinking)

    async def generate(self, request: Request) -> Reply:
        prompt = self.chat.encode(request.messages)
        room = min(self.settings.max_tokens, self._context - len(prompt))
        if room < 1:
            return Reply("", "overflow")
        sampling = Sampling(self._temperature(request), self.settings.top_p, self.settings.top_k)
        work = Generate(self.network, self.settings.adapter, sampling, self.settings.concurrency)
        draft = Draft(prompt, room, random.Random(request.seed), self.chat.encode_text(request.prediction))
        await self.batcher.submit(work, draft, len(prompt) + room)
        sampled = Sampled(prompt, tuple(draft.reply), tuple(draft.logprobs))
        return self.chat.reply(sampled, ended=draft.reply[-1] in self.network.stop_tokens)

    async def choose(self, request: Request, lead_in: str, options: Sequence[str]) -> Reply:
        """By mean log-probability per token after what the options share, so that length is no handicap."""
        prompt = self.chat.encode(request.messages)
        endings = [self.chat.encode_text(f"{lead_in} {option}".lstrip()) for option in options]
        shared = min(len(commonprefix(endings)), min(map(len, endings)) - 1)  # noqa: RUF071
        if len(prompt) + max(map(len, endings)) > self._context:
            return Reply("", "overflow")
        work = Score(self.network, self.settings.adapter, self.settings.concurrency)
        pairs = [(prompt + ending[:shared], ending[shared:]) for ending in endings]
        scores = torch.tensor([await self.batcher.submit(work, pairs, len(prompt))])
        if temperature := self._temperature(request):
            index = int(
                draw_from((scores / temperature).log_softmax(-1), [random.Random(request.seed).random()])
            )
        else:
            index = int(scores.argmax())
        return Reply(options[index], usage=Usage(1, len(prompt), len(endings[index])))

    def count(self, text: str | Sequence[Message]) -> int:
        return self.chat.count(text)

    async def close(self) -> None:
        pass

    @property
    def _context(self) -> int:
        return self.network.config.max_position_embeddings

    def _temperature(self, request: Request) -> float:
        return self.settings.temperature if request.temperature is None else request.temperature
