"""The `verl` back end: this process plays the rollouts, and verl's GPU workers sample and update."""

from skillos.config import Config


def train(config: Config) -> None:
    # Imported late, so that checking a config needs no verl.
    from skillos.train.verl_backend.trainer import start

    start(config)
