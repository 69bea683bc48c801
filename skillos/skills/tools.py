"""The curator's tools. Each works out an `Edit`; only the repository applies it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count
from typing import Any, Protocol

from skillos.errors import InputError
from skillos.skills.calls import UNTAGGED, Call, parse_calls, without_thinking
from skillos.skills.skill import MAX_NAME_CHARS, Skill, check_length, portable_name, slug

NO_EDIT = "no_edit"
NO_CHANGE = "the update changes nothing"
NAME_TAKEN = "that name is taken"

_ALIASES = {
    "new_skill_insert": "insert_skill",
    "skill_update": "update_skill",
    "skill_delete": "delete_skill",
}


def _text(description: str, **limits: Any) -> dict[str, Any]:
    return {"type": "string", "description": description, **limits}


def _tool(name: str, purpose: str, required: dict[str, Any], **optional: Any) -> dict[str, Any]:
    parameters = {"type": "object", "properties": required | optional, "required": list(required)}
    return {"type": "function", "function": {"name": name, "description": purpose, "parameters": parameters}}


_EXISTING = {"skill_name": _text("The skill's exact name.")}
TOOLS = (
    _tool(
        "insert_skill",
        "Add a new skill.",
        {
            "skill_name": _text("An unused name, in lower case with hyphens."),
            "content": _text("The whole skill file."),
        },
    ),
    _tool(
        "update_skill",
        "Rename a skill, replace its text, or both.",
        _EXISTING,
        new_name=_text("An unused name for it."),
        new_content=_text("The whole new skill file."),
    ),
    _tool("delete_skill", "Remove a skill.", _EXISTING),
)
"""As in the paper: the curator writes whole files, and declines by making no call."""


def constrained_tools(shown: Sequence[str] | None = None, listed: Sequence[str] = ()) -> list[dict[str, Any]]:
    """The tools in a form whose schema allows only valid skills, since we write the front matter.

    Only the skills that were `shown` may be updated, and those that were `listed` may be deleted too.
    Without `shown`, any name is allowed.
    """
    new = {"skill_name": _text("In lower case with hyphens.", pattern="^[a-z0-9][a-z0-9_-]{0,63}$")}
    parts = {
        "description": _text("One sentence: what it is for and when to use it.", minLength=1, maxLength=400),
        "body": _text("The guidance, in Markdown.", minLength=1),
    }
    tools = [_tool("insert_skill", "Add a new skill.", new | parts)]
    if shown is None or shown:
        tools.append(_tool("update_skill", "Replace a skill's text.", _one_of(shown or ()) | parts))
    if shown is None or shown or listed:
        tools.append(_tool("delete_skill", "Remove a skill.", _one_of([*(shown or ()), *listed])))
    return [*tools, _tool(NO_EDIT, "Leave the library as it is.", {"reason": _text("In a few words.")})]


def _one_of(names: Sequence[str]) -> dict[str, Any]:
    return {"skill_name": {"type": "string", "enum": sorted(set(names))}} if names else _EXISTING


_PARAMETERS, _CONSTRAINED_PARAMETERS = (
    {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
    for tools in (TOOLS, constrained_tools())
)
ALL_TOOLS = (*constrained_tools(), *TOOLS, *(_tool(alias, "", {}) for alias in _ALIASES))
"""Every name that a curator may call."""
_TOOL_NAME = re.compile("|".join([*_PARAMETERS, *_ALIASES]))
_ARGUMENTS = re.compile(rf"skill_name|(?:{_TOOL_NAME.pattern})\W{{0,3}}[({{\[>]|\"arguments\"")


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


def curator_calls(reply: str) -> list[Call]:
    """The attempted edits in a curator's raw text. There are none if it declines."""
    calls = parse_calls(reply, ALL_TOOLS)
    if calls:
        return [call for call in calls if call.tool != NO_EDIT or call.error]
    # A tool's name with arguments, in whatever syntax, is no choice to make no edit.
    answer = without_thinking(reply)
    return [UNTAGGED] if _TOOL_NAME.search(answer) and _ARGUMENTS.search(answer) else []


def plan(call: Call, shelf: Shelf) -> Edit:
    tool = _ALIASES.get(call.tool, call.tool)
    if call.error or tool not in _PARAMETERS:
        return Edit(
            tool if tool in _PARAMETERS else "", error=call.error or f"there is no tool {tool[:80]!r}"
        )
    try:
        before, after = _before_and_after(tool, call, shelf)
    except InputError as error:
        return Edit(tool, error=str(error))
    return Edit(tool, before, after, repaired=call.repaired)


def _before_and_after(tool: str, call: Call, shelf: Shelf) -> tuple[Skill | None, Skill | None]:
    in_parts = "body" in call.arguments
    given = _checked(call.arguments, (_CONSTRAINED_PARAMETERS if in_parts else _PARAMETERS)[tool])
    name = given.pop("skill_name")
    if tool == "delete_skill":
        if call.amid_prose:
            raise InputError("a deletion in the middle of prose may be only an example, and does not run")
        return _editable(shelf, name), None
    if in_parts:
        content = Skill.create(name, **given).text
        if tool == "update_skill":
            return _update(shelf, name, new_content=content)
        return None, _written(_numbered(shelf, _written(portable_name(name), content)), content)
    if tool == "update_skill":
        return _update(shelf, name, **given)
    return None, _written(_free(shelf, name), given["content"])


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


def _numbered(shelf: Shelf, skill: Skill) -> str:
    """A free name for `skill`. A schema cannot rule out the taken ones, and the curator sees few of them."""
    stem = slug(skill.name[: MAX_NAME_CHARS - 8])
    names = (f"{stem}-{number}" if number > 1 else skill.name for number in count(1))
    while shelf.taken(name := next(names)):
        if _holds(shelf, replace(skill, name=name)):
            raise InputError(NAME_TAKEN)
    return name


def _holds(shelf: Shelf, skill: Skill) -> bool:
    try:
        return shelf.get(skill.name) == skill
    except InputError:  # it is protected from the curator
        return False


def _editable(shelf: Shelf, name: str) -> Skill:
    # A model goes on using the name that it gave, such as "Search Receptacles".
    skill = shelf.get(name) or (shelf.get(portable_name(name)) if slug(name) else None)
    if skill is None:
        raise InputError(f"there is no skill {name[:80]!r}")
    if skill.locked:
        raise InputError(f"{name} is locked")
    return skill
