"""The `torch` back end: accelerate and peft, from a laptop to one node under torchrun."""

import asyncio
from contextlib import nullcontext

from skillos import envs
from skillos.config import Config
from skillos.llm.roles import Models
from skillos.runs import RunFolder
from skillos.train.checkpoints import Checkpoints
from skillos.train.logbook import Logbook
from skillos.train.opening import opened
from skillos.train.torch_backend.ranks import Ranks
from skillos.train.torch_backend.trainer import Trainer


def train(config: Config) -> None:
    run = RunFolder.of(config, "train")
    ranks = Ranks(config.role("curator").device)
    with opened(run, config) if ranks.main else nullcontext() as logbook:
        ranks.wait()
        if not run.summary.exists():
            asyncio.run(_train(config, run, ranks, logbook))
        ranks.close()


async def _train(config: Config, run: RunFolder, ranks: Ranks, logbook: Logbook | None) -> None:
    async with envs.make(**config.env) as env, Models(config) as models:
        await Trainer(config, env, models, ranks, Checkpoints(run), logbook).run()
