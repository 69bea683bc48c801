"""What `skillos skills` prints."""

import difflib
import re
from collections.abc import Callable, Iterator

from skillos.errors import InputError
from skillos.serve.journal import Change
from skillos.serve.library import Library
from skillos.skills.skill import MAX_DESCRIPTION_CHARS


def printable(text: str) -> str:
    """Models write skills, and a terminal would obey their control characters."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda control: ascii(control[0])[1:-1], text)


def _list(library: Library) -> Iterator[str]:
    skills = library.listing()
    width = max((len(skill.name) for skill in skills), default=0)
    yield f"{'name':{width}}  uses  successes  description"
    for skill in skills:
        lock = "(locked) " if skill.locked else ""
        yield f"{skill.name:{width}}  {skill.uses:4}  {skill.successes:9}  {lock}{skill.description}"


def _show(library: Library, name: str) -> Iterator[str]:
    yield library.skill(name).text.rstrip()


def _search(library: Library, text: str, k: str) -> Iterator[str]:
    return (f"{skill.name}: {skill.description}" for skill in library.folder.repo.search(text, _number(k)))


def _check(library: Library) -> Iterator[str]:
    folder = library.folder  # opening it has logged each file that cannot be read
    for skill in folder.repo:
        file = folder.homes[skill.name]
        if file.parts[-2:] != (skill.name, "SKILL.md"):
            yield f"{file}: other agents expect it at {skill.name}/SKILL.md"
        if len(skill.description) > MAX_DESCRIPTION_CHARS:
            yield f"{file}: other agents allow a description {MAX_DESCRIPTION_CHARS:,} characters"
    yield f"{len(folder.repo):,} skills can be read"
    if folder.problems:
        raise InputError(f"{len(folder.problems):,} cannot be, starting with {min(folder.problems)}")


def _log(library: Library, name: str | None = None) -> Iterator[str]:
    changes = library.journal.history(name)
    if name and not changes:
        library.skill(name)  # a mistyped name must not look like a skill with no history
    for change in changes:
        yield _headline(change)
        if name:
            old, new = ((text or "").splitlines() for text in (change.old_text, change.new_text))
            yield from (f"    {line}" for line in list(difflib.unified_diff(old, new, lineterm=""))[2:])


def _revert(library: Library, number: str) -> Iterator[str]:
    yield _headline(library.revert(_number(number)))


def _erase(library: Library, episode: str) -> Iterator[str]:
    library.erase(episode)
    made = [str(change.number) for change in library.journal.changes_by(episode) if not change.error]
    yield f"erased {episode}" + (f"; its edits stay: {', '.join(made)}" if made else "")


def _headline(change: Change) -> str:
    names = " -> ".join(dict.fromkeys(filter(None, (change.old_name, change.new_name))))
    cause = f"edit {change.reverts}" if change.reverts else f"episode {change.episode}"
    return f"{change.number:<5} {change.time}  {change.tool:12}  {names}  ({cause})"


def _number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise InputError(f"expected a whole number, got '{text}'")
    return int(text)


ACTIONS: dict[str, Callable[..., Iterator[str]]] = {
    "list": _list,
    "show": _show,
    "search": _search,
    "check": _check,
    "log": _log,
    "revert": _revert,
    "erase": _erase,
}
