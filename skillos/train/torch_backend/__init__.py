"""The `torch` back end: accelerate and peft, from a laptop to one node under torchrun."""

from skillos.config import Config
from skillos.train.opening import conduct
from skillos.train.torch_backend.ranks import Ranks
from skillos.train.torch_backend.trainer import TorchTrainer


def train(config: Config) -> None:
    ranks = Ranks(config.role("curator").device)
    conduct(config, ranks, TorchTrainer)
    ranks.close()
