"""The curator's three tools. Each works out an `Edit`; only the repository applies it."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Protocol

from skillos.errors import InputError
from skillos.skills.calls import Call
from skillos.skills.skill import Skill, check_length, portable_name, slug

NO_CHANGE = "the update changes nothing"
NAME_TAKEN = "that name is taken"

_ALIASES = {
    "new_skill_insert": "insert_skill",
    "skill_update": "update_skill",
    "skill_delete": "delete_skill",
}


def _schema(name: str, purpose: str, required: dict[str, str], **optional: str) -> dict[str, Any]:
    properties = {key: {"type": "string", "description": text} for key, text in (required | optional).items()}
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    return {"type": "function", "function": {"name": name, "description": purpose, "parameters": parameters}}


TOOLS = (
    _schema(
        "insert_skill",
        "Add a new skill.",
        {"skill_name": "An unused name, in lower case with hyphens.", "content": "The whole skill file."},
    ),
    _schema(
        "update_skill",
        "Rename a skill, replace its text, or both.",
        {"skill_name": "The skill's exact name."},
        new_name="An unused name for it.",
        new_content="The whole new skill file.",
    ),
    _schema("delete_skill", "Remove a skill.", {"skill_name": "The skill's exact name."}),
)
_PARAMETERS = {tool["function"]["name"]: tool["function"]["parameters"] for tool in TOOLS}


@dataclass(frozen=True)
class Edit:
    """What came of one attempted call: the skill before and after it, or why nothing changed."""

    tool: str
    before: Skill | None = None
    after: Skill | None = None
    error: str | None = None
    repaired: bool = False
    """The call was understood, though it was not well formed."""

    @property
    def ok(self) -> bool:
        return self.error is None

    @property
    def names(self) -> tuple[str | None, str | None]:
        return self.before.name if self.before else None, self.after.name if self.after else None


class Shelf(Protocol):
    def get(self, name: str) -> Skill | None: ...

    def taken(self, name: str) -> bool: ...


def plan(call: Call, shelf: Shelf) -> Edit:
    tool = _ALIASES.get(call.tool, call.tool)
    if call.error or tool not in _PARAMETERS:
        return Edit(
            tool if tool in _PARAMETERS else "", error=call.error or f"there is no tool {tool[:80]!r}"
        )
    action = {"insert_skill": _insert, "update_skill": _update, "delete_skill": _delete}[tool]
    try:
        before, after = action(shelf, **_checked(call.arguments, _PARAMETERS[tool]))  # type: ignore[operator]
        return Edit(tool, before, after, repaired=call.repaired)
    except InputError as error:
        return Edit(tool, error=str(error))


def _insert(shelf: Shelf, skill_name: str, content: str) -> tuple[None, Skill]:
    return None, _written(_free(shelf, skill_name), content)


def _update(
    shelf: Shelf, skill_name: str, new_name: str = "", new_content: str | None = None
) -> tuple[Skill, Skill]:
    before = after = _editable(shelf, skill_name)
    if not new_name and new_content is None:
        raise InputError("give new_name, new_content or both")
    if new_content is not None:
        after = replace(_written("unnamed", new_content), name=before.name, extra=before.extra)
    if new_name and new_name != before.name and portable_name(new_name) != before.name:
        after = replace(after, name=_free(shelf, new_name))
    if after == before:
        raise InputError(NO_CHANGE)
    check_length(after.text)
    return before, after


def _delete(shelf: Shelf, skill_name: str) -> tuple[Skill, None]:
    return _editable(shelf, skill_name), None


def _checked(arguments: dict[str, Any], parameters: dict[str, Any]) -> dict[str, str]:
    given = {key: value for key, value in arguments.items() if value is not None}
    for key, value in given.items():
        if key not in parameters["properties"]:
            raise InputError(f"there is no argument {key[:80]!r}")
        if not isinstance(value, str) or value.encode(errors="replace").decode() != value:
            raise InputError(f"{key} must be text")
    if absent := [key for key in parameters["required"] if key not in given]:
        raise InputError(f"{absent[0]} is missing")
    return given


@lru_cache(maxsize=64)  # the rollouts of a group often write the same text
def _written(name: str, content: str) -> Skill:
    # Only the description and body are the curator's to set: other keys could lock a skill or grant it tools.
    draft = Skill.parse(content, name)
    return Skill.create(name, draft.description, draft.body)


def _free(shelf: Shelf, name: str) -> str:
    if shelf.taken(name := portable_name(name)):
        raise InputError(NAME_TAKEN)
    return name


def _editable(shelf: Shelf, name: str) -> Skill:
    # A model goes on using the name that it gave, such as "Search Receptacles".
    skill = shelf.get(name) or (shelf.get(portable_name(name)) if slug(name) else None)
    if skill is None:
        raise InputError(f"there is no skill {name[:80]!r}")
    if skill.locked:
        raise InputError(f"{name} is locked")
    return skill
