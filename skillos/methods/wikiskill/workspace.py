"""WikiSkill's three stores: `raw/` is never changed, `wiki/` never rolled back, and `skills/` is gated."""

import posixpath
from collections.abc import Callable, Iterable
from typing import Literal

from skillos.errors import InputError
from skillos.methods.builder import Answer

INDEX, LOG, IMPACT = "wiki/index.md", "wiki/log.md", "wiki/skill-impact.md"


class Patch(Answer):
    op: Literal["append", "replace", "insert_after"]
    target: str = ""
    content: str


def patched(text: str, patches: Iterable[Patch]) -> str:
    """`text` after every patch in turn, or an `InputError` if one of them cannot apply."""
    for patch in patches:
        if patch.op == "append":
            text = f"{text.rstrip()}\n{patch.content}\n"
        elif not patch.target or patch.target not in text:
            raise InputError(f"the target {patch.target[:80]!r} is not in the file")
        else:
            kept = f"{patch.target}\n" if patch.op == "insert_after" else ""
            text = text.replace(patch.target, kept + patch.content, 1)
    return text


class Workspace:
    """Files by path. They are copied to the disk but never read from it, so no path can lead outside."""

    def __init__(self, copy: Callable[[str, str], None]) -> None:
        self.files: dict[str, str] = {}
        self._copy = copy
        for path, title in ((INDEX, "Index"), (LOG, "Log"), (IMPACT, "Proposals and their impact")):
            self.write(path, f"# {title}\n")

    def write(self, path: str, text: str) -> None:
        self.files[path] = text
        self._copy(path, text)

    def append(self, path: str, text: str) -> None:
        self.write(path, f"{self.files.get(path, '')}\n{text.strip()}\n".lstrip())

    def find(self, path: str) -> str | None:
        """The one name of the file that a model means by `path`."""
        path = posixpath.normpath(path.strip())
        return path if path in self.files else None

    def under(self, folder: str) -> list[str]:
        return sorted(path for path in self.files if path.startswith(f"{folder}/"))

    def wiki(self) -> str:
        return "\n".join(f"=== {path} ===\n{self.files[path]}" for path in self.under("wiki"))
