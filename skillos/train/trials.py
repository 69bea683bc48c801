"""Validation and the final test: the curator on held-out streams, each from a fresh repository."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Literal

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
    """Play the numbered streams with the curator as it is now, or with the method that `label` names."""
    config, env = rollouts.config, rollouts.env
    streams = {n: stream_of(env, config, "val" if phase == "val" else env.split, n) for n in numbers}
    if phase == "val":
        streams = {n: (tasks[: config.train.validation_tasks], seed) for n, (tasks, seed) in streams.items()}

    async def play(number: int) -> list[Entry]:
        tasks, seed = streams[number]
        method = rollouts.fresh_method("skillos" if label in ("untrained", "trained") else label)
        batch = config.eval.batch if method.learns else len(tasks)
        entries = []
        async for record in Loop(
            method,
            rollouts.executor,
            rollouts.judge,
            seed,
            seed,
            batch,
            config.run.retries,
            rollouts.replayer,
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


def controls(config: Config) -> list[str]:
    """The methods that are tested beside `none` and the curator."""
    return [name for name in config.methods if name not in ("none", "skillos")]


def figures(entries: Sequence[Entry], config: Config) -> dict[str, float]:
    """True success and replay, as far as each was measured, over the tasks that are not missing."""
    records = [entry.record for entry in entries if not entry.record.missing]
    if entries:
        check_missing(1 - len(records) / len(entries), "tasks", config)
    measured = {
        "success": [record.success for record in records if record.success is not None],
        "replay": [record.replay.logprob for record in records if record.replay],
        "agreement": [record.replay.agreement for record in records if record.replay],
    }
    return {name: fmean(values) for name, values in measured.items() if values}


def check_missing(share: float, what: str, config: Config) -> None:
    if share == 1 or share > config.run.max_missing:
        raise Stopped(
            f"faults cost {share:.0%} of the {what}, and run.max_missing is {config.run.max_missing}"
        )
