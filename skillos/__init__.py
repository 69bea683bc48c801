"""Teach a language model to keep an agent's skills."""

import importlib
from typing import TYPE_CHECKING

from skillos.errors import InputError

if TYPE_CHECKING:
    from skillos.skills import Skill, SkillRepo

__all__ = ["InputError", "Skill", "SkillRepo"]


def __getattr__(name: str) -> type:
    # Loaded on first use, so that `skillos --help` does not wait for numpy.
    if name in __all__:
        return getattr(importlib.import_module("skillos.skills"), name)
    raise AttributeError(f"module 'skillos' has no attribute {name!r}")
