"""usage: skillos train [recipe=NAME] [backend=torch|verl] [KEY=VALUE ...]

Train a curator, then test it beside no memory and its untrained self.
The same command resumes a run that was stopped. The default recipe is quickstart.

  skillos train
  skillos train recipe=routing env.path=messages.csv seed=1 run.dir=runs/mine
  torchrun --nproc-per-node 2 -m skillos train train.steps=40
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from skillos.config import Config


def configure(args: list[str]) -> "Config":
    from skillos.api import training_config

    return training_config(args)


def main(args: list[str]) -> None:
    from skillos import api

    api.train(overrides=args)
