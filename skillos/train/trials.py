"""Validation and the final test: the curator on held-out streams, each from a fresh repository."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Literal

from skillos import methods
from skillos.config import Config
from skillos.errors import Stopped
from skillos.evaluate.streams import stream_of
from skillos.methods.loop import Loop, together
from skillos.methods.records import Entry, Record
from skillos.progress import progress
from skillos.train.rollouts import Rollouts


async def trial(
    rollouts: Rollouts, phase: Literal["val", "test"], label: str, step: int | None, numbers: Iterable[int]
) -> list[Entry]:
    """Play the numbered streams with the curator as it is now, or with no memory if `label` is `none`."""
    config, env = rollouts.config, rollouts.env
    streams = {n: stream_of(env, config, "val" if phase == "val" else env.split, n) for n in numbers}
    if phase == "val":
        streams = {n: (tasks[: config.train.validation_tasks], seed) for n, (tasks, seed) in streams.items()}

    async def play(number: int) -> list[Entry]:
        tasks, seed = streams[number]
        method = methods.make("none", rollouts.kit) if label == "none" else rollouts.fresh_method()
        batch = config.eval.batch if method.learns else len(tasks)
        entries = []
        async for record in Loop(
            method, rollouts.executor, rollouts.judge, seed, seed, batch, config.run.retries
        ).run(tasks):
            entries.append(entry(config, phase, label, number, record, step))
            tick()
        return entries

    with progress(f"{phase} {label}", sum(len(tasks) for tasks, _ in streams.values())) as tick:
        return [entry for entries in await together(map(play, streams)) for entry in entries]


def entry(
    config: Config,
    phase: Literal["train", "val", "test"],
    label: str,
    stream: int,
    record: Record,
    step: int | None,
) -> Entry:
    return Entry(
        phase,
        label,
        config.env.get("name", "custom"),
        config.executor.model or "custom",
        stream,
        record,
        step,
    )


def success(entries: Sequence[Entry], config: Config) -> float:
    """True success over the tasks that are not missing."""
    outcomes = [entry.record.success for entry in entries if entry.record.success is not None]
    check_missing(1 - len(outcomes) / len(entries), "tasks", config)
    return fmean(outcomes)


def check_missing(share: float, what: str, config: Config) -> None:
    if share == 1 or share > config.run.max_missing:
        raise Stopped(
            f"faults cost {share:.0%} of the {what}, and run.max_missing is {config.run.max_missing}"
        )
