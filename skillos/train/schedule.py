"""The learning rate of each GRPO step."""

import math

from skillos.config.train import Train


def learning_rate(settings: Train, step: int) -> float:
    """Steps count from 1. The last one still has a rate above 0, since its rollouts are paid for."""
    if step <= settings.warmup_steps:
        return settings.learning_rate * step / settings.warmup_steps
    done = (step - 1 - settings.warmup_steps) / (settings.steps - settings.warmup_steps)
    shares = {"constant": 1.0, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}
    return settings.learning_rate * shares[settings.schedule]
