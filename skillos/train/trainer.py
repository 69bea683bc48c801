"""The training loop. A back end supplies the curator's sampling, its update and its checkpoints."""

import asyncio
import json
import time
from abc import ABC, abstractmethod
from collections.abc import Coroutine, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

from skillos.config import Config
from skillos.envs import Env
from skillos.errors import Stopped
from skillos.files import Log, write_text
from skillos.llm import Sampled
from skillos.llm.roles import Models
from skillos.methods.records import Entry
from skillos.progress import console, progress
from skillos.train import trials
from skillos.train.advantages import samples
from skillos.train.branches import make_rollouts
from skillos.train.checkpoints import Checkpoint, Checkpoints
from skillos.train.logbook import Logbook
from skillos.train.metrics import dropped, step_metrics
from skillos.train.rollouts import Group, Rollouts
from skillos.train.stopping import StopSignal

T = TypeVar("T")


class Players:
    """The processes that play the rollouts. Here there is one."""

    main = True

    def mine(self, numbers: range) -> range:
        return numbers

    def gather(self, value: T) -> list[T]:
        return [value]

    def from_main(self, outcome: T | Exception) -> T:
        """The main rank's outcome, on every rank. If it is an error, every rank raises it."""
        agreed = self.gather(outcome)[0]
        if isinstance(agreed, Exception):
            raise agreed
        return agreed

    def wait(self) -> None:
        pass


class Trainer(ABC):
    def __init__(
        self,
        config: Config,
        env: Env,
        models: Models,
        ranks: Players,
        saved: Checkpoints,
        logbook: Logbook | None,
    ) -> None:
        """Only the main rank has a `logbook`, and only it writes. A back end sets `models["curator"]`."""
        self.config, self.settings, self.env, self.models = config, config.train, env, models
        self.ranks, self.saved, self.logbook = ranks, saved, logbook
        self.stop = StopSignal()

    @cached_property
    def rollouts(self) -> Rollouts:
        return make_rollouts(self.config, self.env, self.models)

    async def run(self) -> None:
        done = await self._begin()
        for step in range(done + 1, self.settings.steps + 1):
            started = time.monotonic()
            mine, groups = await self._play(step)
            if self._validates(step):  # a stop in validation leaves weights that belong to no finished step
                self._save(step - 1)
            update = self._update([s for g in mine for s in samples(g, self.rollouts.terms, self.settings)])
            row = {"step": step, **step_metrics(groups, self.rollouts.terms), **update}
            validation = await self._validate(step)
            row |= {f"val/{name}": value for name, value in trials.figures(validation, self.config).items()}
            if self.logbook:
                self.logbook.step({**row, "seconds": time.monotonic() - started}, groups, validation)
            if validation or step % self.settings.save_every == 0 or step == self.settings.steps:
                self._save(step, row.get("val/success", row.get("val/replay")))
        await self._test()

    @abstractmethod
    def _resume(self, first: Checkpoint, last: Checkpoint) -> None:
        """Go on from `last`, with `first` as the reference."""

    @abstractmethod
    def _update(self, batch: Sequence[tuple[Sampled, float]]) -> dict[str, float]:
        """One GRPO step on this rank's samples and their advantages. Returns its metrics."""

    @abstractmethod
    def _write(self, checkpoint: Checkpoint) -> None: ...

    @abstractmethod
    def _load(self, curator: Path) -> None: ...

    async def _start(self) -> None:  # noqa: B027
        """Bring a new run to step 0."""

    async def _publish(self) -> None:  # noqa: B027
        """Give the sampler the present weights, if it may have older ones."""

    async def _begin(self) -> int:
        """Start a new run or resume an old one. Returns the steps already done."""
        await self._publish()  # a wrong server should show before the warm start, not after it
        if self.rollouts.replayer:
            await self.rollouts.replayer.check()
        # Agreed before anyone acts: a slow rank would take the main rank's step 0 for a run to resume.
        if not (found := self.ranks.from_main(self.saved.all())):
            await self._start()
            self._save(0)
            return 0
        self._resume(found[0], found[-1])
        return found[-1].step

    async def _play(self, step: int) -> tuple[list[Group], list[Group]]:
        """This rank's groups, and everyone's."""
        numbers = self.ranks.mine(self.rollouts.numbers(step))
        tasks = self.settings.rollouts * sum(len(self.rollouts.groups[number]) for number in numbers)
        try:
            await self._publish()
            with progress(f"step {step}", tasks) as tick:
                mine, groups = await self._on_every_rank(self.rollouts.step(numbers, tick))
            trials.check_missing(dropped(groups), "rollouts", self.config)
        except Stopped:
            self._save(step - 1)
            raise
        except asyncio.CancelledError:  # Ctrl-C, after which the other ranks cannot be waited for
            self._keep(step - 1)
            raise
        return mine, sorted(groups, key=lambda group: group.number)

    def _validates(self, step: int) -> bool:
        every = self.settings.validate_every
        return bool(every) and (step % every == 0 or step == self.settings.steps)

    async def _validate(self, step: int) -> list[Entry]:
        if not self._validates(step):
            return []
        return await self._trial("val", "skillos", step, self.settings.validation_streams)

    async def _test(self) -> None:
        """Each method can take hours, so a run that is stopped keeps those that have finished."""
        tested = {"none": None, "untrained": self.saved.all()[0], "trained": self.saved.best()}
        tested |= {name: self.saved.best() for name in trials.controls(self.config)}
        for label, checkpoint in tested.items():
            step = checkpoint.step if checkpoint else None
            file = self.saved.tested / f"{label}-{step}.jsonl"
            if self.logbook:
                console.print(f"test: {label}" + (f" (step {step})" if checkpoint else ""))
            if not self.ranks.from_main(file.exists()):
                if checkpoint:
                    self._load(checkpoint.curator)
                entries = await self._trial("test", label, step, self.config.eval.seeds)
                trials.figures(entries, self.config)  # stops the run if too many are missing
                if self.ranks.main:
                    write_text(file, "".join(json.dumps(entry.plain()) + "\n" for entry in entries))
            if self.ranks.main:
                self.saved.run.episodes.append(Log(file))

    async def _trial(
        self, phase: Literal["val", "test"], label: str, step: int | None, streams: int
    ) -> list[Entry]:
        await self._publish()
        numbers = self.ranks.mine(range(streams))
        _, entries = await self._on_every_rank(trials.trial(self.rollouts, phase, label, step, numbers))
        return sorted(entries, key=lambda entry: entry.stream)

    async def _on_every_rank(self, work: Coroutine[Any, Any, list[T]]) -> tuple[list[T], list[T]]:
        """This rank's results and all ranks'. Nothing is exchanged until the work is over."""
        mine = await self.stop.unless_asked(work)
        parts = self.ranks.gather(mine)
        if mine is None or None in parts:
            raise Stopped("a signal asked the run to end")
        return mine, [result for part in parts for result in part or ()]

    def _save(self, step: int, val_success: float | None = None) -> None:
        self._keep(step, val_success)
        self.ranks.wait()

    def _keep(self, step: int, val_success: float | None = None) -> None:
        if self.ranks.main and step not in [checkpoint.step for checkpoint in self.saved.all()]:
            with self.saved.writing(step, val_success) as checkpoint:
                self._write(checkpoint)
            self.saved.prune(self.settings.keep == "validated")
