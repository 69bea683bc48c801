"""usage: skillos train [recipe=NAME] [backend=torch|verl] [KEY=VALUE ...]

Train a curator, then test it beside no memory and its untrained self.
The same command resumes a run that was stopped. The default recipe is quickstart.

  skillos train
  skillos train recipe=routing env.path=messages.csv seed=1 run.dir=runs/mine
  torchrun --nproc-per-node 2 -m skillos train train.steps=40
"""


def main(args: list[str]) -> None:
    from skillos.cli.compose import compose
    from skillos.train import train

    train(compose(args, default_recipe="quickstart"))
