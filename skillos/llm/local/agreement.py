"""Prove that our own passes give the model's probabilities, since architectures differ in what they skip."""

import random
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from skillos.errors import InputError
from skillos.llm.local.attention import GROUPED_SDPA
from skillos.llm.local.loading import first_line
from skillos.llm.local.packing import Tokens
from skillos.llm.local.sampling import PASS_TOKENS, Draft, Sampling, sample
from skillos.llm.local.scoring import logits_of, score

PROBE = "Open the door of the microwave before you heat the egg."
ROUNDING = {torch.float32: 0.01, torch.bfloat16: 0.5}
"""The mean difference in a token's log-probability that another order of arithmetic may explain."""


def prepare(model: Any, name: str, probe: Tokens) -> None:
    """Give the model the fastest attention under which we agree with its forward pass, or refuse it."""
    own = model.config._attn_implementation
    for attention in (GROUPED_SDPA, own) if own == "sdpa" else (own,):
        try:
            gap = _gap(model, probe, attention)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # an architecture that we do not fit can fail in any way
            problem = first_line(error)
            continue
        if gap <= ROUNDING[model.dtype]:
            model.set_attn_implementation(attention)
            return
        problem = f"our log-probabilities are {gap:.2f} a token from its own"
    raise InputError(
        f"{name} ({model.config.model_type}) cannot run in this process: {problem}."
        " Serve it, and set the role's base_url"
    )


@torch.no_grad()
def _gap(model: Any, probe: Tokens, attention: str) -> float:
    """Two prompts that share their start, so that packing, padding and the cache are all on trial."""
    prompts = [probe[:6], probe[:3] + probe[7:8]]
    drafts = [Draft(prompt, 2, random.Random(0)) for prompt in prompts]
    own = model.config._attn_implementation
    model.set_attn_implementation(attention)
    try:
        sample(model, drafts, Sampling(0), (), lambda: True)
        pairs = [(draft.prompt, tuple(draft.reply)) for draft in drafts]
        scored = {index: row for rows in score(model, pairs, PASS_TOKENS) for index, row in rows.items()}
    finally:
        model.set_attn_implementation(own)
    gaps = []
    for index, draft in enumerate(drafts):
        hidden, logprobs = _forward(model, [*draft.prompt, *draft.reply[:-1]])
        drawn = logprobs[[-2, -1], draft.reply]
        # The output layer over the whole vocabulary: a wrong scale hardly moves a token that is nearly sure.
        gaps.append(logits_of(model, hidden).log_softmax(-1) - logprobs)
        gaps += [drawn - scored[index], drawn - drawn.new_tensor(draft.logprobs)]
    return torch.stack([gap.abs().mean() for gap in gaps]).max().item()


def _forward(model: Any, tokens: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The last hidden states and the log-probabilities of the model's own forward pass."""
    hidden = []
    with model.get_decoder().register_forward_hook(lambda _, __, output: hidden.append(output[0])):
        logits = model(torch.tensor([tokens], device=model.device), use_cache=False).logits
    return hidden[0][0], logits[0].float().log_softmax(-1)
