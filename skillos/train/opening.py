"""What surrounds either back end's loop: claim the run folder, go back to its last checkpoint, conclude."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from skillos.config import Config
from skillos.errors import InputError
from skillos.progress import console
from skillos.runs import RunFolder
from skillos.train.checkpoints import Checkpoints
from skillos.train.logbook import Logbook


@contextmanager
def opened(run: RunFolder, config: Config) -> Iterator[Logbook]:
    """Inside it, train and test unless `run.summary` exists: then the run has finished already."""
    saved = Checkpoints(run)
    last = saved.last()
    if last and last.step > config.train.steps:
        raise InputError(
            f"{run.path} holds a run that is at step {last.step}, past train.steps; choose another run.dir"
        )
    with run.claim(config, "train"), closing(Logbook(run, config)) as logbook:
        if last and last.step == config.train.steps and run.summary.exists():
            console.print(f"{run.path} has finished already")
        else:
            run.summary.unlink(missing_ok=True)
            done = saved.rewind()
            console.print(f"resuming {run.path} after step {done}" if last else f"training in {run.path}")
        yield logbook
        logbook.conclude()
