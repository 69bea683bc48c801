"""A command's `recipe=NAME` and `KEY=VALUE` arguments as a checked config."""

from collections.abc import Sequence

from skillos.config import Config
from skillos.config.load import load


def compose(args: Sequence[str], default_recipe: str | None = None) -> Config:
    return load(Config, args, default_recipe)
