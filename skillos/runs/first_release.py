"""A run of release 0.1 goes on with the settings that it saved, whatever the shipped recipes now say."""

from collections.abc import Mapping, Sequence
from typing import Any

from skillos.config import Config

LATER = ("rewards.compression_over", "executor.verbatim", "executor.max_turns")
"""Keys that it did not have."""

SHARING = {
    "train.estimator": "rollout",
    "train.probes": Config().train.probes,
    "train.credit": "step",
    "train.common_seeds": True,
    "train.share_episodes": True,
}
QUICKSTART = {
    **SHARING,
    "curator.temperature": 1,
    "curator.max_tokens": 96,
    "train.groups": 8,
    "train.rollouts": 4,
    "train.warmup_steps": 0,
    "train.warm_start.steps": 24,
}
RECIPES: dict[str | None, dict[str, object]] = {
    "one_gpu": SHARING,
    "one_node": SHARING,
    "quickstart": QUICKSTART,
    "routing": {
        **QUICKSTART,
        "env.stream_categories": 6,
        "env.stream_messages": 10,
        "grouping.min_size": 2,
        "grouping.size": 3,
        "train.steps": 18,
        "eval.seeds": 4,
    },
    "compare": {
        **QUICKSTART,
        "methods": [
            "skillos",
            "shuffled",
            "reasoningbank",
            "memp",
            "briefing",
            "skillx",
            "assay",
            "wikiskill",
        ],
        "builder.max_tokens": 64,
    },
}
"""What its recipes said, where they now say something else."""


def as_saved(config: Config, saved: Config) -> Config:
    """A value that the user chose, then or now, is left to be compared as usual."""
    from skillos.config.load import load  # Hydra would slow a server's start

    keys = list(LATER)
    if said := RECIPES.get(config.recipe):
        today = load(Config, [f"recipe={config.recipe}"])
        keys += [k for k in said if _get(saved, k) == said[k] and _get(config, k) == _get(today, k)]
    for key in keys:
        config = _with(config, key.split("."), _get(saved, key))
    return config


def _get(section: Any, key: str) -> Any:
    for name in key.split("."):
        section = section.get(name) if isinstance(section, Mapping) else getattr(section, name)
    return section


def _with(section: Any, names: Sequence[str], value: object) -> Any:
    name, *rest = names
    change = {name: _with(_get(section, name), rest, value) if rest else value}
    return {**section, **change} if isinstance(section, Mapping) else section.model_copy(update=change)
