"""Log-probabilities of given replies, without ever holding sequence x vocabulary logits."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from skillos.llm.likelihood import Logprobs, Path, passes
from skillos.llm.local.packing import Tokens, cheapest

MAX_LOGITS = 2**26


def score(
    model: Any, pairs: Sequence[tuple[Tokens, Tokens]], budget: int, temperature: float = 1.0
) -> Iterator[dict[int, Tensor]]:
    """Per forward pass: each reply token's log-probability, by the index of its (prompt, reply) pair."""
    for row in cheapest(model, [prompt + reply[:-1] for prompt, reply in pairs], budget):
        hidden = model.get_decoder()(**row.inputs(model.device), use_cache=False).last_hidden_state[0]
        # Replies that start alike make the same prediction from the same place, which is worked out once.
        wanted = [
            (place, token)
            for index, path in row.paths.items()
            for place, token in zip(path[len(pairs[index][0]) - 1 :], pairs[index][1], strict=True)
        ]
        distinct, inverse = torch.tensor(wanted, device=model.device).unique(dim=0, return_inverse=True)
        logprobs = _in_chunks(model, hidden[distinct[:, 0]], distinct[:, 1], temperature)[inverse]
        yield dict(zip(row.paths, logprobs.split([len(pairs[i][1]) for i in row.paths]), strict=True))


def read(model: Any, paths: Sequence[Path], budget: int) -> list[dict[int, Logprobs]]:
    """For each path, the log-probabilities at its forks, by their places."""
    seen: list[dict[int, Logprobs]] = [{} for _ in paths]
    found = passes(paths)
    members = list(found.values())
    for row in cheapest(model, list(found), budget):
        hidden = model.get_decoder()(**row.inputs(model.device), use_cache=False).last_hidden_state[0]
        forks = defaultdict(list)  # by their place in the row, whose logits are worked out once
        for number, places in row.paths.items():
            for index in members[number]:
                for fork in paths[index].forks:
                    forks[places[fork.place - 1]].append((index, fork))
        for chunk in torch.tensor(list(forks)).split(_rows_at_once(model)):
            table = logits_of(model, hidden[chunk]).log_softmax(-1)
            for place, logprobs, top in zip(chunk.tolist(), table, table.argmax(-1).tolist(), strict=True):
                for index, fork in forks[place]:
                    tokens = [*fork.wanted, top]
                    seen[index][fork.place] = dict(zip(tokens, logprobs[tokens].tolist(), strict=True))
    return seen


def logits_of(model: Any, hidden: Tensor) -> Tensor:
    """The output layer, then Gemma's cap or the scale of Granite, Cohere and Falcon."""
    config = model.config.get_text_config()
    logits = model.get_output_embeddings()(hidden).float()
    if cap := getattr(config, "final_logit_softcapping", None):
        logits = cap * torch.tanh(logits / cap)
    scale = getattr(config, "logit_scale", 1) / getattr(config, "logits_scaling", 1)
    scale *= getattr(config, "lm_head_multiplier", 1)
    return logits if scale == 1 else logits * scale


def _in_chunks(model: Any, hidden: Tensor, tokens: Tensor, temperature: float) -> Tensor:
    def logprobs(hidden: Tensor, tokens: Tensor) -> Tensor:
        logits = logits_of(model, hidden)
        logits = logits if temperature == 1 else logits / temperature
        return -torch.nn.functional.cross_entropy(logits, tokens, reduction="none")

    rows = _rows_at_once(model)
    if len(tokens) <= rows:
        return logprobs(hidden, tokens)
    chunks = zip(hidden.split(rows), tokens.split(rows), strict=True)
    return torch.cat([checkpoint(logprobs, *chunk, use_reentrant=False) for chunk in chunks])


def _rows_at_once(model: Any) -> int:
    return MAX_LOGITS // model.config.get_text_config().vocab_size
