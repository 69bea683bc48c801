"""Which of a method's edits may reach a folder that people and other programs use too."""

import os
import re
from collections.abc import Collection, Iterable, Iterator

from skillos.serve.library.folder import Folder
from skillos.skills import Edit, Skill
from skillos.skills.layout import is_linked, renamed_place
from skillos.skills.tools import NAME_TAKEN

_GRANT = re.compile(r"""\b(allowed.?tools|hooks)["']?\s*:""", re.IGNORECASE)


def permitted(
    folder: Folder, edits: Iterable[Edit], shown: Collection[Skill], listed: Collection[str]
) -> Iterator[Edit]:
    """The edits, each with an error if it may not be made.

    `shown` has the skills that were read whole. Those named in `listed` may be changed unread.
    """
    written: dict[str, Skill | None] = {}  # a reply may edit what it has just written

    def present(name: str) -> Skill | None:
        return written[name] if name in written else folder.current(name)

    for edit in edits:
        (old, new), error = edit.names, edit.error
        if old and edit.before != written.get(old):
            reason = protection(folder, old) if old in folder.repo else None
            is_known = edit.before in shown or old in listed
            if not reason and not (is_known and edit.before == present(old)):
                reason = "was not shown whole to the curator"
            error = error or (reason and f"{old} {reason}")
        if new and new != old and (present(new) or _is_occupied(folder, old, new)):
            error = error or NAME_TAKEN
        if not error:
            written |= {name: skill for name, skill in ((old, None), (new, edit.after)) if name}
        yield Edit(edit.tool, error=error) if error else edit


def protection(folder: Folder, name: str) -> str | None:
    """Why only a person may change a skill, if so."""
    skill, home = folder.repo[name], folder.homes[name]
    if skill.locked:
        return "is locked"
    if _GRANT.search(skill.extra):  # a new body would run with the old permissions
        return "is permitted to run tools, so only a person may change it"
    if is_linked(home):
        return "is linked from elsewhere"
    return "shares its name with another skill" if folder.is_namesake(home) else None


def _is_occupied(folder: Folder, old: str | None, new: str) -> bool:
    """A skill that is renamed stays in its subfolder, where something else may have that name."""
    home = folder.homes.get(old or "")
    place = renamed_place(home, new, folder.root).parent if home else None
    return folder.occupied(new) or bool(home and place and place != home.parent and os.path.lexists(place))
