"""The training loop of the `torch` back end."""

import time
from collections.abc import Coroutine
from typing import Any, Literal, TypeVar

from skillos.config import Config
from skillos.envs import Env
from skillos.errors import Stopped
from skillos.llm.roles import Models
from skillos.methods.loop import together
from skillos.methods.records import Entry
from skillos.progress import console, progress
from skillos.train import trials
from skillos.train.advantages import samples
from skillos.train.checkpoints import Checkpoints
from skillos.train.demonstrations import demonstrations
from skillos.train.logbook import Logbook
from skillos.train.metrics import dropped, step_metrics
from skillos.train.rollouts import Group, Rollouts
from skillos.train.stopping import StopSignal
from skillos.train.torch_backend.learner import Learner
from skillos.train.torch_backend.policy import Policy
from skillos.train.torch_backend.publisher import Publisher
from skillos.train.torch_backend.ranks import Ranks

T = TypeVar("T")


class Trainer:
    def __init__(
        self,
        config: Config,
        env: Env,
        models: Models,
        ranks: Ranks,
        saved: Checkpoints,
        logbook: Logbook | None,
    ) -> None:
        """Only the main rank has a `logbook`, and only it writes."""
        self.config, self.settings = config, config.train
        self.ranks, self.saved, self.logbook = ranks, saved, logbook
        self.stop = StopSignal()
        self.policy = Policy(config, models.host)
        self.learner = Learner(self.policy, ranks, config.train, config.curator.temperature)
        served = config.role("curator").base_url
        self.publisher = Publisher(self.policy, ranks, saved.run.path / ".adapters") if served else None
        models["curator"] = self.publisher.model if self.publisher else self.policy.sampler
        self.rollouts = Rollouts(config, env, models)

    async def run(self) -> None:
        await self._publish()  # a wrong server should show before the warm start, not after it
        done = await self._begin()
        for step in range(done + 1, self.settings.steps + 1):
            started = time.monotonic()
            mine, groups = await self._play(step)
            update = self.learner.update(
                [s for g in mine for s in samples(g, self.rollouts.terms, self.settings)]
            )
            row = {"step": step, **step_metrics(groups, self.rollouts.terms), **update}
            validation = await self._validate(step)
            if validation:
                row["val/success"] = trials.success(validation, self.config)
            if self.logbook:
                self.logbook.step({**row, "seconds": time.monotonic() - started}, groups, validation)
            if validation or step % self.settings.save_every == 0 or step == self.settings.steps:
                self._save(step, row.get("val/success"))
        await self._test()

    async def _begin(self) -> int:
        """Warm-start a new run or resume an old one. Returns the steps already done."""
        if not (found := self.saved.all()):
            await self._warm_start()
            self.learner.begin()
            self._save(0)
            return 0
        self.policy.load(found[0].curator)
        self.learner.begin()
        self.policy.load(found[-1].curator)
        self.learner.load(found[-1].optimizer)
        return found[-1].step

    async def _warm_start(self) -> None:
        warm = self.settings.warm_start
        if warm.steps and self.logbook:
            console.print(f"warm start: {warm.steps} supervised steps")
        with progress("warm start", warm.steps) as tick:
            for step in range(warm.steps):
                numbers = self.ranks.mine(range(step * warm.batch, (step + 1) * warm.batch))
                mine, _ = await self._on_every_rank(demonstrations(self.rollouts, numbers))
                self.learner.imitate(mine, warm.learning_rate * (1 - step / warm.steps))
                tick()

    async def _play(self, step: int) -> tuple[list[Group], list[Group]]:
        """This rank's groups, and everyone's."""
        numbers = self.ranks.mine(self.rollouts.numbers(step))
        tasks = self.settings.rollouts * sum(len(self.rollouts.groups[number]) for number in numbers)
        try:
            await self._publish()
            with progress(f"step {step}", tasks) as tick:
                mine, groups = await self._on_every_rank(
                    together(self.rollouts.play(n, tick) for n in numbers)
                )
            trials.check_missing(dropped(groups), "rollouts", self.config)
        except Stopped:
            self._save(step - 1)
            raise
        return mine, sorted(groups, key=lambda group: group.number)

    async def _validate(self, step: int) -> list[Entry]:
        every = self.settings.validate_every
        if not every or (step % every and step != self.settings.steps):
            return []
        return await self._trial("val", "skillos", step, self.settings.validation_streams)

    async def _test(self) -> None:
        for label, checkpoint in (
            ("none", None),
            ("untrained", self.saved.all()[0]),
            ("trained", self.saved.best()),
        ):
            if self.logbook:
                console.print(f"test: {label}" + (f" (step {checkpoint.step})" if checkpoint else ""))
            if checkpoint:
                self.policy.load(checkpoint.curator)
            entries = await self._trial(
                "test", label, checkpoint.step if checkpoint else None, self.config.eval.seeds
            )
            trials.success(entries, self.config)
            if self.logbook:
                self.logbook.entries(entries)

    async def _trial(
        self, phase: Literal["val", "test"], label: str, step: int | None, streams: int
    ) -> list[Entry]:
        await self._publish()
        numbers = self.ranks.mine(range(streams))
        _, entries = await self._on_every_rank(trials.trial(self.rollouts, phase, label, step, numbers))
        return sorted(entries, key=lambda entry: entry.stream)

    async def _publish(self) -> None:
        if self.publisher:
            await self.publisher.publish()

    async def _on_every_rank(self, work: Coroutine[Any, Any, list[T]]) -> tuple[list[T], list[T]]:
        """This rank's results and all ranks'. Nothing is exchanged until the work is over."""
        mine = await self.stop.unless_asked(work)
        parts = self.ranks.gather(mine)
        if mine is None or None in parts:
            raise Stopped("a signal asked the run to end")
        return mine, [result for part in parts for result in part or ()]

    def _save(self, step: int, val_success: float | None = None) -> None:
        if self.ranks.main and step not in [checkpoint.step for checkpoint in self.saved.all()]:
            with self.saved.writing(step, val_success) as checkpoint:
                self.policy.save(checkpoint.curator)
                self.learner.save(checkpoint.optimizer)
            self.saved.prune(self.settings.keep == "validated")
        self.ranks.wait()
