"""usage: skillos doctor [recipe=NAME] [KEY=VALUE ...] [--quick]

Check what `skillos train` would need with the same settings: data, groups, servers, model names,
context lengths, GPU memory and disk. Then play 8 real episodes, and estimate episodes, tokens and hours.

  --quick   play no episodes, and load no model

  skillos doctor recipe=alfworld env.path=data/alfworld
  skillos launch doctor recipe=alfworld      (starts the recipe's servers first)
"""


def main(args: list[str]) -> None:
    import asyncio

    from skillos.cli.compose import compose
    from skillos.experiments.doctor import examine

    config = compose([arg for arg in args if arg != "--quick"], default_recipe="quickstart")
    asyncio.run(examine(config, episodes="--quick" not in args))
