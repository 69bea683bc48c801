"""What surrounds either back end's loop: claim the run folder, go back to its last checkpoint, conclude."""

import asyncio
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext

from skillos import envs
from skillos.config import Config
from skillos.envs import Env
from skillos.errors import InputError
from skillos.evaluate import provenance
from skillos.llm.roles import Models
from skillos.progress import console
from skillos.runs import RunFolder
from skillos.train.checkpoints import Checkpoints
from skillos.train.logbook import Logbook
from skillos.train.trainer import Players, Trainer


def conduct(
    config: Config,
    ranks: Players,
    make_trainer: Callable[..., Trainer],
    machines: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> None:
    """Train and test. `machines` holds what a back end must start first, unless the run has finished."""
    run, env = RunFolder.of(config, "train"), envs.make(**config.env)

    async def train(logbook: Logbook | None) -> None:
        async with env, Models(config) as models:
            await make_trainer(config, env, models, ranks, Checkpoints(run), logbook).run()

    with _opened_by_main(run, config, env, ranks) as logbook:
        if not ranks.from_main(run.summary.exists()):
            with machines():
                asyncio.run(train(logbook))


@contextmanager
def _opened_by_main(run: RunFolder, config: Config, env: Env, ranks: Players) -> Iterator[Logbook | None]:
    """Every rank is told of a refusal, or the others would end with a broken connection's traceback."""
    with ExitStack() as stack:
        logbook, refusal = None, None
        try:
            logbook = stack.enter_context(_opened(run, config, env)) if ranks.main else None
        except InputError as error:
            refusal = error
        ranks.from_main(refusal)
        yield logbook


@contextmanager
def _opened(run: RunFolder, config: Config, env: Env) -> Iterator[Logbook]:
    """Inside it, `run.summary` exists only if the run has finished already."""
    saved = Checkpoints(run)
    last = saved.last()
    if last and last.step > config.train.steps:
        raise InputError(
            f"{run.path} holds a run that is at step {last.step}, past train.steps; choose another run.dir"
        )
    made_from = provenance.of_training(run, config, env)
    with run.claim(config, "train", made_from), closing(Logbook(run, config)) as logbook:
        if last and last.step == config.train.steps and run.summary.exists():
            console.print(f"{run.path} has finished already")
        else:
            run.summary.unlink(missing_ok=True)
            done = saved.rewind()
            console.print(f"resuming {run.path} after step {done}" if last else f"training in {run.path}")
        yield logbook
        logbook.conclude()
        shutil.rmtree(saved.tested, ignore_errors=True)
