"""Where a training run's results go: the run folder, the terminal, and wandb when asked."""

import logging
from collections import deque
from collections.abc import Sequence
from datetime import timedelta
from statistics import fmean
from typing import Any

from skillos.config import Config
from skillos.evaluate.summary import finish
from skillos.methods.records import Entry
from skillos.progress import console
from skillos.runs import RunFolder
from skillos.train.rollouts import Group
from skillos.train.trials import entry

log = logging.getLogger(__name__)

FLAT_STEPS = 3
MAX_LOGPROB_GAP = 0.1
BARS = "▁▂▃▄▅▆▇█"


class Logbook:
    def __init__(self, run: RunFolder, config: Config) -> None:
        self.run, self.config = run, config
        self._recent: deque[dict[str, float]] = deque(maxlen=FLAT_STEPS)
        self._main_term = "replay" if config.rewards.replay and not config.rewards.task else "task"
        self._warned: set[str] = set()
        self._wandb = _start_wandb(run, config) if config.run.wandb else None

    def step(self, row: dict[str, float], groups: Sequence[Group], validation: Sequence[Entry] = ()) -> None:
        """Record a finished step. `row` has its `step`, its `seconds` and its metrics."""
        rollouts = [rollout for group in groups for rollout in group.rollouts]
        self.entries(
            [
                entry(self.config, "train", "skillos", number, record, int(row["step"]))
                for number, rollout in enumerate(rollouts)
                for record in rollout.records
            ]
        )
        self.entries(validation)
        self.run.metrics.append([row])
        if self._wandb:
            self._wandb.log(row)
        self._recent.append(row)
        self._show(row)
        self._warn(row)

    def entries(self, entries: Sequence[Entry]) -> None:
        self.run.episodes.append(entry.plain() for entry in entries)

    def conclude(self) -> None:
        """Show the reward curve and some skills, then write the summary and the report."""
        rows = list(self.run.metrics)
        console.print()
        for key in ("reward", f"reward/{self._main_term}") if rows else ():
            values = [row.get(key, 0) for row in rows]
            console.print(f"{key:14}{values[0]:5.2f} {_sparkline(values)} {values[-1]:.2f}")
        tested = (Entry.parse(row) for row in self.run.episodes if row["method"] == "trained")
        skills = [skill for entry in tested for skill in entry.record.lesson.written][:3]
        if skills:
            console.print("\nSome skills that the trained curator wrote on test tasks:")
        for skill in skills:
            console.print(
                f"  {skill.name}: {skill.description[:120]}\n    {' '.join(skill.body.split())[:200]}"
            )
        console.print()
        finish(self.run)

    def close(self) -> None:
        if self._wandb:
            self._wandb.finish()

    def _show(self, row: dict[str, float]) -> None:
        steps = self.config.train.steps
        left = timedelta(seconds=round(fmean(r["seconds"] for r in self._recent) * (steps - row["step"])))
        validated = [name for name in ("success", "replay") if f"val/{name}" in row]
        validation = "".join(f"  validation {name} {row[f'val/{name}']:.2f}" for name in validated)
        console.print(
            f"step {row['step']}/{steps}  reward {row['reward']:.2f}"
            f"  {self._main_term} {row.get(f'reward/{self._main_term}', 0):.2f}"
            f"  valid calls {row['reward/function_call']:.2f}{validation}  {left} left"
        )

    def _warn(self, row: dict[str, float]) -> None:
        enough = len(self._recent) >= min(FLAT_STEPS, self.config.train.steps)
        if enough and not any(r.get(f"reward_std/{self._main_term}") for r in self._recent):
            self._once(
                f"the {self._main_term} reward has not varied within any group for %d steps, so it"
                " teaches nothing: the tasks may be too easy or too hard, or no skill is being retrieved",
                len(self._recent),
            )
        if row.get("logprob_gap", 0) > MAX_LOGPROB_GAP:
            self._once(
                "the sampler's and the trainer's log-probabilities differ by %.2f per token:"
                " check that they have the same weights, temperature and precision",
                row["logprob_gap"],
            )

    def _once(self, message: str, *values: float) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning(message, *values)


def _start_wandb(run: RunFolder, config: Config) -> Any:
    import wandb

    # Each resumption is a wandb run of its own in one group, on our step axis: wandb cannot resume
    # offline, and drops rows whose own step has been seen before.
    segment = wandb.init(project=config.run.wandb, group=run.path.name, dir=run.path, config=config.plain())
    segment.define_metric("*", step_metric="step")
    return segment


def _sparkline(values: Sequence[float]) -> str:
    low, span = min(values), max(values) - min(values) or 1
    return "".join(BARS[round((value - low) / span * (len(BARS) - 1))] for value in values)
