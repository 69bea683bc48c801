"""A skill, the repository, the three tools, retrieval and storage."""

from skillos.skills.repo import SkillRepo
from skillos.skills.skill import Skill
from skillos.skills.tools import Edit

__all__ = ["Edit", "Skill", "SkillRepo"]
