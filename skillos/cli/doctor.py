"""usage: skillos doctor [recipe=NAME] [KEY=VALUE ...] [--quick]

Check what `skillos train` would need with the same settings: data, groups, servers, model names,
context lengths, GPU memory and disk. Then play 8 real episodes, and estimate episodes, tokens and hours.

  --quick   play no episodes, and load no model

  skillos doctor recipe=alfworld env.path=data/alfworld
  skillos launch doctor recipe=alfworld      (starts the recipe's servers first)
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from skillos.config import Config

OPTIONS = {"--quick": {"action": "store_true"}}


def configure(args: list[str]) -> "Config":
    from skillos.cli.compose import compose

    return compose(args, default_recipe="quickstart")


def main(args: list[str], quick: bool) -> None:
    import asyncio

    from skillos.launch.doctor import examine

    asyncio.run(examine(configure(args), episodes=not quick))
