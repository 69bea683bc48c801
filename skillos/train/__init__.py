"""Train a curator with GRPO. Rollouts, rewards and advantages are shared; a back end makes the update."""

import importlib

from skillos.config import Config
from skillos.train.checks import check

__all__ = ["check", "train"]


def train(config: Config) -> bool:
    """Start the run that `config` describes, or resume it. Returns whether this process is the main rank."""
    check(config)
    return importlib.import_module(f"skillos.train.{config.backend}_backend").train(config)
