"""Sample a batch of replies.

`generate` would read a shared prompt once per row, keep finished rows busy, and draw every row from one
random stream, so that a reply would depend on its neighbours. This loop does none of these.
"""

import random
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers import TopKLogitsWarper, TopPLogitsWarper

from skillos.llm.local.packing import Tokens, pack, packable
from skillos.llm.local.scoring import logits_of

PASS_TOKENS = 384
"""Attention within a packed row costs the square of its length, so longer rows are slower."""
GUESSES_PER_PASS = 128
MOST_GUESSES = 10
LONGEST_MATCH = 5


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_p: float = 1.0
    top_k: int = 0


@dataclass
class Draft:
    prompt: Tokens
    max_tokens: int
    rng: random.Random
    prediction: Tokens = ()
    reply: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)

    def finished(self, stop: Container[int]) -> bool:
        return self.reply[-1] in stop or len(self.reply) >= self.max_tokens

    def guess(self, count: int) -> list[int]:
        """What follows the reply's last few tokens where they stand in the prediction or the prompt."""
        known = "".join(map(chr, self.prediction + self.prompt)) if count else ""  # as text, for `find`
        for length in range(min(LONGEST_MATCH, len(self.reply)), 0, -1):
            if (place := known.find("".join(map(chr, self.reply[-length:])))) >= 0:
                return [*map(ord, known[place + length :][:count].ljust(count, "\0"))]
        return [0] * count


def sample(
    model: Any, drafts: Sequence[Draft], sampling: Sampling, stop: Container[int], wanted: Callable[[], bool]
) -> None:
    """Write each draft's reply, up to a `stop` token or its limit, for as long as they are `wanted`."""
    guessing = packable(model) and all(draft.prediction for draft in drafts)
    for rows in [list(drafts)] if packable(model) else [[draft] for draft in drafts]:
        hidden, cache, mask = _read_prompts(model, [draft.prompt for draft in rows])
        _draw(logits_of(model, hidden), rows, sampling)
        while wanted() and (going := [i for i, row in enumerate(rows) if not row.finished(stop)]):
            if len(going) < len(rows):
                cache.batch_select_indices(torch.tensor(going, device=model.device))
                rows, mask = [rows[i] for i in going], mask[going]
            ahead = min(MOST_GUESSES, GUESSES_PER_PASS // len(rows)) if guessing else 0
            tokens = [[row.reply[-1], *row.guess(ahead)] for row in rows]
            offsets = torch.arange(ahead + 1, device=model.device)
            hidden = model.get_decoder()(
                input_ids=torch.tensor(tokens, device=model.device),
                attention_mask=torch.nn.functional.pad(mask, (0, ahead + 1), value=True),
                position_ids=mask.sum(1, keepdim=True) + offsets,
                past_key_values=cache,
            ).last_hidden_state
            drawn = _draw_while_guessed(logits_of(model, hidden), rows, tokens, sampling, stop)
            mask = torch.cat(
                [mask, offsets < offsets.new_tensor(drawn)[:, None]], dim=1
            )  # hides wrong guesses


def _draw_while_guessed(
    logits: Tensor, rows: Sequence[Draft], tokens: list[list[int]], sampling: Sampling, stop: Container[int]
) -> list[int]:
    """Every token is drawn as usual. A right guess only means that the next one's logits are there already."""
    drawn, going = [0] * len(rows), list(range(len(rows)))
    while going:
        place = drawn[going[0]]
        _draw(logits[going, place], [rows[i] for i in going], sampling)
        for i in going:
            drawn[i] += 1
        going = [i for i in going if tokens[i][place + 1 : place + 2] == rows[i].reply[-1:]]
        going = [i for i in going if not rows[i].finished(stop)]
    return drawn


def _read_prompts(model: Any, prompts: Sequence[Tokens]) -> tuple[Tensor, Any, Tensor]:
    """Each prompt's last hidden state, and a cache with its mask in which every prompt has a row."""
    paths: dict[int, list[int]] = {}
    last: dict[int, Tensor] = {}
    caches, offset = [], 0
    for row in pack(prompts, PASS_TOKENS + min(map(len, prompts))):
        output = model.get_decoder()(**row.inputs(model.device), use_cache=True)
        caches.append(output.past_key_values)
        for index, path in row.paths.items():
            paths[index] = [offset + place for place in path]
            last[index] = output.last_hidden_state[0, path[-1]].clone()
        offset += len(row.tokens)
    width = max(map(len, prompts))
    padded = [[-1] * (width - len(paths[i])) + paths[i] for i in range(len(prompts))]
    places = torch.tensor(padded, device=model.device)
    if len(prompts) > 1:
        for layers in zip(*(cache.layers for cache in caches), strict=True):
            for part in ("keys", "values"):
                whole = torch.cat([getattr(layer, part)[0] for layer in layers], dim=1)  # head, place, width
                setattr(layers[0], part, whole[:, places].transpose(0, 1))
    return torch.stack([last[i] for i in range(len(prompts))]), caches[0], places >= 0


def _draw(logits: Tensor, rows: Sequence[Draft], sampling: Sampling) -> None:
    """Add one token to each row, with its log-probability at the sampling temperature."""
    logprobs = (logits / (sampling.temperature or 1)).log_softmax(-1)
    if sampling.temperature == 0:
        tokens = logprobs.argmax(-1, keepdim=True)
    else:
        kept = TopKLogitsWarper(sampling.top_k)(None, logprobs) if sampling.top_k else logprobs
        kept = TopPLogitsWarper(sampling.top_p)(None, kept) if sampling.top_p < 1 else kept
        tokens = draw_from(kept, [row.rng.random() for row in rows])
    for row, token, logprob in zip(rows, tokens.tolist(), logprobs.gather(1, tokens).tolist(), strict=True):
        row.reply += token
        row.logprobs += logprob


def draw_from(logprobs: Tensor, uniforms: Sequence[float]) -> Tensor:
    """One index per row, by inverting the cumulative distribution at that row's own random number."""
    cumulative = logprobs.exp().cumsum(-1, dtype=torch.float64)
    points = torch.tensor(uniforms, dtype=torch.float64, device=logprobs.device)[:, None] * cumulative[:, -1:]
    return torch.searchsorted(cumulative, points, right=True)
