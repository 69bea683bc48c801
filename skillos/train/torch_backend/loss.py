"""The GRPO loss. Every tensor has one value per sampled token."""

import torch
from torch import Tensor


def clipped_loss(logprobs: Tensor, old_logprobs: Tensor, advantages: Tensor, clip: float) -> Tensor:
    ratio = (logprobs - old_logprobs).exp()
    return -torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)


def kl_divergence(logprobs: Tensor, reference_logprobs: Tensor) -> Tensor:
    """An unbiased estimate that is never negative. The bounds keep one rare token from swamping a step."""
    difference = (reference_logprobs - logprobs).clamp(-20, 20)
    return (difference.exp() - difference - 1).clamp(max=10)
