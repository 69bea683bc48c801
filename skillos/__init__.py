"""Teach a language model to keep an agent's skills."""

from skillos.errors import InputError
from skillos.skills import Skill, SkillRepo

__all__ = ["InputError", "Skill", "SkillRepo"]
