"""Sample a batch of replies.

`generate` would work out the same tokens once for each row that has them, keep finished rows busy, and draw
every row from one random stream, so that a reply would depend on its neighbours.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from transformers import TopKLogitsWarper, TopPLogitsWarper

from skillos.llm.local.packing import Tokens, pack, packable
from skillos.llm.local.scoring import logits_of

if TYPE_CHECKING:
    from skillos.llm.local.grammar import Constraint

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
    constraint: "Constraint | None" = None
    reply: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    row: int = 0
    """Its place in the batch, which it shares with the drafts that have the same tokens so far."""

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
    model: Any,
    drafts: Sequence[Draft],
    sampling: Sampling,
    stop: Container[int],
    wanted: Callable[[], bool],
) -> None:
    """Write each draft's reply, up to a `stop` token or its limit, for as long as they are `wanted`."""
    for batch in [drafts] if packable(model) else [[draft] for draft in drafts]:
        _sample_together(model, batch, sampling, stop, wanted)


def _sample_together(
    model: Any,
    drafts: Sequence[Draft],
    sampling: Sampling,
    stop: Container[int],
    wanted: Callable[[], bool],
) -> None:
    guessing = packable(model) and all(draft.prediction for draft in drafts)
    prompts = {prompt: row for row, prompt in enumerate(dict.fromkeys(draft.prompt for draft in drafts))}
    hidden, cache, mask = _read_prompts(model, list(prompts))
    for draft in drafts:
        draft.row = prompts[draft.prompt]
    _draw(logits_of(model, hidden), drafts, sampling)
    while wanted() and (drafts := [draft for draft in drafts if not draft.finished(stop)]):
        sources, leaders = _regroup(drafts)
        if sources != list(range(len(mask))):
            cache.batch_select_indices(torch.tensor(sources, device=model.device))
            mask = mask[sources]
        # Wrong guesses stay in the cache, where the mask hides them.
        read = mask.new_tensor([len(d.prompt) + len(d.reply) - 1 for d in leaders], dtype=torch.long)[:, None]
        mask = mask & (mask.cumsum(1) <= read)
        ahead = min(MOST_GUESSES, GUESSES_PER_PASS // len(leaders)) if guessing else 0
        tokens = [[draft.reply[-1], *draft.guess(ahead)] for draft in leaders]
        mask = torch.nn.functional.pad(mask, (0, ahead + 1), value=True)
        hidden = model.get_decoder()(
            input_ids=torch.tensor(tokens, device=model.device),
            attention_mask=mask,
            position_ids=read + torch.arange(ahead + 1, device=model.device),
            past_key_values=cache,
        ).last_hidden_state
        _draw_while_guessed(logits_of(model, hidden), drafts, tokens, sampling, stop)


def _regroup(drafts: Sequence[Draft]) -> tuple[list[int], list[Draft]]:
    """Give drafts that are alike so far one row. Returns each row's old place, and one of its drafts."""
    alike = defaultdict(list)
    for draft in drafts:
        alike[draft.row, *draft.reply].append(draft)
    for row, members in enumerate(alike.values()):
        for draft in members:
            draft.row = row
    return [key[0] for key in alike], [members[0] for members in alike.values()]


def _draw_while_guessed(
    logits: Tensor,
    drafts: Sequence[Draft],
    tokens: list[list[int]],
    sampling: Sampling,
    stop: Container[int],
) -> None:
    """Every token is drawn as usual. A right guess only means that the next one's logits are ready."""
    for place in range(logits.shape[1]):
        drafts = [d for d in drafts if d.reply[-1] == tokens[d.row][place] and not d.finished(stop)]
        if drafts:
            _draw(logits[:, place], drafts, sampling)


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


def _draw(logits: Tensor, drafts: Sequence[Draft], sampling: Sampling) -> None:
    """Add one token to each draft from its row's logits, with its log-probability at that temperature."""
    alike = defaultdict(list)  # drafts that draw from one distribution, which is worked out once
    for draft in drafts:
        alike[draft.row, id(draft.constraint)].append(draft)
    logits = logits[[row for row, _ in alike]]
    for scores, (draft, *_) in zip(logits, alike.values(), strict=True):
        if draft.constraint:
            allowed = draft.constraint.allowed(draft.max_tokens - len(draft.reply))
            scores.masked_fill_(~allowed[: len(scores)].to(scores.device), -torch.inf)
    logprobs = (logits / (sampling.temperature or 1)).log_softmax(-1)
    tokens = _choose(logprobs, list(alike.values()), sampling)
    drawn = zip(alike.values(), tokens.tolist(), logprobs.gather(1, tokens).tolist(), strict=True)
    for members, row_tokens, row_logprobs in drawn:
        for draft, token, logprob in zip(members, row_tokens, row_logprobs, strict=False):
            draft.reply.append(token)
            draft.logprobs.append(logprob)
            if draft.constraint:
                draft.constraint.take(token)


def _choose(logprobs: Tensor, rows: Sequence[Sequence[Draft]], sampling: Sampling) -> Tensor:
    """A token for each draft of each row, padded to the fullest row."""
    width = max(map(len, rows))
    if sampling.temperature == 0:
        return logprobs.argmax(-1, keepdim=True).expand(-1, width)
    kept = TopKLogitsWarper(sampling.top_k)(None, logprobs) if sampling.top_k else logprobs
    kept = TopPLogitsWarper(sampling.top_p)(None, kept) if sampling.top_p < 1 else kept
    return draw_from(kept, [[d.rng.random() for d in row] + [0] * (width - len(row)) for row in rows])


def draw_from(logprobs: Tensor, uniforms: Sequence[Sequence[float]]) -> Tensor:
    """An index for each of a row's random numbers, by inverting the row's cumulative distribution there."""
    cumulative = logprobs.exp().cumsum(-1, dtype=torch.float64)
    points = torch.tensor(uniforms, dtype=torch.float64, device=logprobs.device) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, points, right=True)
