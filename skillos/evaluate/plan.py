"""Spread a config out into what an evaluation runs: methods, by benchmarks, by executors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from skillos import envs, methods, plugins, secrets
from skillos.agents import Executor
from skillos.agents.executor import make_executor
from skillos.config import Config
from skillos.config.roles import Role
from skillos.envs import Env, Task
from skillos.errors import InputError
from skillos.evaluate.compare import CONTROL
from skillos.evaluate.figures import Arm, grouped
from skillos.evaluate.guards import Probed
from skillos.evaluate.streams import stream_of
from skillos.llm import Model
from skillos.llm.roles import Models
from skillos.methods import Kit, Method
from skillos.skills.skill import slug


class Pool(Models):
    """Connects to each model once, however many benchmarks and methods use it."""

    def connect(self, settings: Role) -> Model:
        key = settings.model_dump_json()
        if key not in self._open:
            self._open[key] = Probed(super().connect(settings))
        return self._open[key]


class Cast(Models):
    """The roles of one variant of the config, played by the pool's models."""

    def __init__(self, config: Config, pool: Pool) -> None:
        super().__init__(config)
        self.connect, self.embedder = pool.connect, pool.embedder  # type: ignore[method-assign]


@dataclass(frozen=True)
class Job:
    arm: Arm
    name: str
    """The method's name in the config. The arm's also tells curators apart."""
    env: Env
    models: Models
    executor: Executor
    streams: Sequence[tuple[list[Task], int]]

    @property
    def tasks(self) -> int:
        return sum(len(tasks) for tasks, _ in self.streams)

    def method(self, models: Models | None = None) -> Method:
        return methods.make(self.name, Kit.of(self.env, models or self.models))


def labels(config: Config) -> list[str]:
    """The methods of a run, in the order of its tables. The control is never left out."""
    return list(dict.fromkeys([CONTROL, *config.methods, *map(curator_label, config.eval.curators)]))


def curator_label(label: str) -> str:
    return f"skillos:{label}"


def varied(config: Config, role: str, label: str) -> Config:
    """`config` with one of `eval.executors` or `eval.curators` in place of its own."""
    data = config.plain()
    try:
        return Config.parse({**data, role: secrets.overridden(data[role], data["eval"][f"{role}s"][label])})
    except InputError as error:
        raise InputError(f"eval.{role}s.{label}: {error}") from None


def plan(config: Config, pool: Pool) -> Iterator[Job]:
    for name in (*config.methods, *config.method):  # a mistyped name shows before any model is imported
        plugins.entry("method", name, config.method.get(name, {}))
    if config.eval.curators:
        _check_labels("curators", labels(config))
    executors = _executors(config)
    benchmarks = {label: {"name": label, **keys} for label, keys in config.eval.envs.items()}
    for name, keys in _with_own("envs", config.env.get("name", "custom"), config.env, benchmarks).items():
        env = envs.make(**keys)
        streams = [stream_of(env, config, env.split, number) for number in range(config.eval.seeds)]
        # The config's own comes last, so that where a model marks the answers, its judge marks them all.
        for executor_label, variant in reversed(executors.items()):
            models = Cast(variant, pool)
            executor = make_executor(env, models)
            casts = {method: (method, models) for method in (CONTROL, *config.methods)}
            for label in config.eval.curators:
                casts[curator_label(label)] = "skillos", Cast(varied(variant, "curator", label), pool)
            for label, (method, cast) in casts.items():
                yield Job(Arm(name, executor_label, label), method, env, cast, executor, streams)


def _executors(config: Config) -> dict[str, Config]:
    # A curator with no model of its own takes the executor's, but must not change from one to the next.
    has_model = config.executor.model or config.executor.custom
    pinned = config.model_copy(update={"curator": config.role("curator")}) if has_model else config
    further = {label: varied(pinned, "executor", label) for label in config.eval.executors}
    return _with_own("executors", config.executor.model or "custom", config, further)


def _with_own(key: str, label: str, own: Any, further: Mapping[str, Any]) -> dict[str, Any]:
    _check_labels(key, [label, *further])
    return {label: own, **further}


def _check_labels(key: str, names: Sequence[str]) -> None:
    """Labels name folders, so they must differ early on, and in more than case and punctuation."""
    for alike in grouped(names, slug).values():
        if len(alike) > 1:
            raise InputError(f"eval.{key}: {', '.join(alike)} are too alike; give each its own label")
