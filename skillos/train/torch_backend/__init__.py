"""The `torch` back end: accelerate and peft, from a laptop to one node under torchrun."""

from skillos.config import Config
from skillos.train.session import run_session
from skillos.train.torch_backend.ranks import Ranks
from skillos.train.torch_backend.trainer import TorchTrainer


def train(config: Config) -> bool:
    ranks = Ranks(config.role("curator").device)
    run_session(config, ranks, TorchTrainer)
    ranks.close()
    return ranks.main
