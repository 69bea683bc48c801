"""What a training run will cost, from a few real episodes of its first group."""

import time
from dataclasses import dataclass

from skillos import envs, roles
from skillos.config import Config
from skillos.errors import Fault
from skillos.llm import Request, Usage
from skillos.llm.roles import Models
from skillos.progress import progress
from skillos.stream.records import Record
from skillos.stream.tasks import stream_of
from skillos.train.rollouts import Rollouts

ROLLOUTS = 4
TASKS = 2


@dataclass(frozen=True)
class Workload:
    episodes: int = 0
    in_a_row: int = 0
    """Episodes that must wait for each other, however many servers there are."""


@dataclass(frozen=True)
class Probe:
    records: list[Record]
    seconds: float
    phases: dict[str, Workload]

    @property
    def usage(self) -> dict[str, Usage]:
        roles = dict.fromkeys(role for record in self.records for role in record.usage)
        return {role: sum((r.usage.get(role, Usage()) for r in self.records), Usage()) for role in roles}

    def cautions(self) -> list[str]:
        episodes = [record.episode for record in self.records if record.episode]
        lessons = [record.lesson for record in self.records]
        turns = [turn for episode in episodes for turn in episode.turns]
        signs = {
            "executor replies held no action; see executor.max_tokens": [t.action is None for t in turns],
            "episodes overflowed the executor's context": [e.stop == "overflow" for e in episodes],
            "verdicts could not be read": [not r.verdict.readable for r in self.records if r.verdict],
            "curator replies were cut short; see curator.max_tokens": [
                lesson.reply.stop != "end" for lesson in lessons if lesson.reply
            ],
            "curator replies held no valid call, before any warm start": [
                not any(edit.ok for edit in lesson.edits) for lesson in lessons
            ],
        }
        return [f"{sum(seen)} of {len(seen)} {sign}" for sign, seen in signs.items() if any(seen)]


async def probe(config: Config) -> Probe:
    async with envs.make(**config.env) as env, Models(_small(config)) as models:
        rollouts = Rollouts(models.config, env, models)
        phases = _phases(config, rollouts)
        for role in roles.needed(config, training=True):  # loading a model is not part of an episode's time
            await models[role].generate(Request([{"role": "user", "content": "Say OK."}]))
        rollouts.groups = [rollouts.groups[0][:TASKS]]  # type: ignore[assignment]
        started = time.monotonic()
        with progress("episodes", ROLLOUTS * TASKS) as tick:
            group = await rollouts.play(0, tick)
        seconds = time.monotonic() - started
    records = [record for rollout in group.rollouts for record in rollout.records]
    if fault := next((record.fault for record in records if record.fault), None):
        raise Fault(f"an episode could not be played: {fault}")
    return Probe(records, seconds, phases)


def describe(config: Config, probe: Probe) -> list[str]:
    played, phases = len(probe.records), probe.phases
    episodes = sum(work.episodes for work in phases.values())
    parts = ", ".join(f"{work.episodes:,} {name}" for name, work in phases.items())
    solved = sum(bool(record.success) for record in probe.records)
    lines = [
        f"{played} episodes took {probe.seconds:.1f} s, {ROLLOUTS} at a time; {solved} succeeded. From them:",
        f"  episodes       {'at most ' * config.train.share_episodes}{episodes:,} ({parts})",
    ]
    for role, usage in probe.usage.items():
        read, written = (tokens * episodes // played for tokens in (usage.prompt_tokens, usage.reply_tokens))
        lines.append(f"  {role:15}{read:,} tokens read, {written:,} written")
    in_a_row = sum(work.in_a_row for work in phases.values())
    least, most = probe.seconds / TASKS * in_a_row / 3600, probe.seconds / played * episodes / 3600
    return [
        *lines,
        f"  hours          {least:,.2f} if a step's {config.train.groups * config.train.rollouts} rollouts"
        f" all run at once at this speed; {max(least, most):,.2f} if only {ROLLOUTS} can",
        "Weight updates and a warm start come on top, and prompts grow as skills gather.",
    ]


def _small(config: Config) -> Config:
    train = config.train.model_copy(update={"rollouts": ROLLOUTS, "share_episodes": False})
    # verl's own engine is not running, so the executor's model stands in for the curator's.
    curator = config.curator
    if config.backend == "verl" and config.executor.base_url:
        curator = curator.model_copy(update={"model": None, "base_url": None})
    return config.model_copy(update={"train": train, "curator": curator})


def _phases(config: Config, rollouts: Rollouts) -> dict[str, Workload]:
    train, env = config.train, rollouts.env
    steps = [[len(rollouts.groups[n]) for n in rollouts.numbers(step)] for step in range(1, train.steps + 1)]
    phases = {"training": Workload(train.rollouts * sum(map(sum, steps)), sum(map(max, steps)))}
    if train.validate_every:
        tasks = len(stream_of(env, config, "val", 0)[0][: train.validation_tasks])
        times = -(-train.steps // train.validate_every)
        phases["validation"] = Workload(
            times * train.validation_streams * tasks, times * -(-tasks // config.eval.batch)
        )
    tasks = len(stream_of(env, config, env.split, 0)[0])
    # No memory, untrained and trained. Only the last two go a task at a time.
    phases["test"] = Workload(3 * config.eval.seeds * tasks, 1 + 2 * -(-tasks // config.eval.batch))
    return phases
