"""Weights & Biases, when `run.wandb` names a project. It gets figures and chosen settings, and no address."""

from pathlib import Path, PurePath
from typing import Any, Self

from skillos.config import ROLES, Config
from skillos.evaluate.results import Summary
from skillos.runs import RunFolder

SECTIONS = ("backend", "seed", "methods", "retrieval", "rewards", "grouping", "train", "eval")
OF_A_ROLE = ("temperature", "top_p", "top_k", "thinking", "max_tokens", "max_prompt_tokens", "truth")
FIGURES = {"success", "ci_low", "ci_high", "replay", "steps", "episodes", "missing", "tokens_per_task"}


class Tracker:
    """Each resumption is a wandb run of its own in one group, on our step axis.

    wandb cannot resume offline, and drops rows whose own step has been seen before.
    """

    def __init__(self, run: RunFolder, config: Config) -> None:
        self.run = run
        self._wandb = _start(run, config) if config.run.wandb else None

    def step(self, row: dict[str, float]) -> None:
        if self._wandb:
            self._wandb.log(row)

    def results(self) -> None:
        if not self._wandb:
            return
        summary = Summary.model_validate_json(self.run.summary.read_bytes())
        gains = {row.arm: row.difference for row in summary.comparisons if row.control == summary.control}
        for row in summary.results:
            figures = row.model_dump(include=FIGURES) | {"gain": gains.get(row.arm)}
            name = "/".join(("test", row.env, PurePath(row.executor).name, row.method))
            self._wandb.summary.update({f"{name}/{k}": v for k, v in figures.items() if v is not None})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if self._wandb:
            self._wandb.finish(exit_code=int(kind is not None))


def shared_settings(config: Config) -> dict[str, Any]:
    """What may leave the machine: our own numbers and choices, and names without their folders."""
    chosen = config.model_dump(include=set(SECTIONS))
    found = {key: _ours(value, getattr(config, key)) for key, value in chosen.items()}
    for name in ROLES:
        role = config.section(name)
        found[name] = role.model_dump(include=set(OF_A_ROLE)) | {
            "model": role.model and model_name(role.model)
        }
    return found | {"env": config.env.get("name", "custom"), "recipe": PurePath(config.recipe or "").stem}


def model_name(model: str) -> str:
    """A hub id as it is, and of a folder only the last part."""
    return Path(model).name if Path(model).is_absolute() or Path(model).exists() else model


def _ours(plain: Any, section: Any) -> Any:
    """Without paths, and without a plug-in's keys, which may hold anything."""
    if not isinstance(plain, dict):
        return None if isinstance(plain, PurePath) else plain
    fields = getattr(type(section), "model_fields", {})
    return {key: _ours(plain[key], getattr(section, key)) for key in fields if key not in ("init", "target")}


def _start(run: RunFolder, config: Config) -> Any:
    import wandb

    team, _, project = (config.run.wandb or "").rpartition("/")
    # Its defaults would also send the command line, the terminal's output and the machine's name.
    private = wandb.Settings(
        console="off", x_disable_meta=True, save_code=False, disable_git=True, host="skillos"
    )
    segment = wandb.init(
        entity=team or None,
        project=project,
        group=run.path.name,
        dir=run.path,
        config=shared_settings(config),
        settings=private,
    )
    segment.define_metric("*", step_metric="step")
    return segment
