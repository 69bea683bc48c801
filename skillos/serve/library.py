"""A folder of skills with its journal. Edits are journalled before they are written, to survive a kill."""

import logging
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from skillos.errors import Fault, InputError
from skillos.files import write_text
from skillos.serve.folder import Folder
from skillos.serve.journal import Change, Journal, Posted
from skillos.skills import Edit, Skill
from skillos.skills.layout import bring_companions, is_skill_file, remove_skill

log = logging.getLogger(__name__)

HOME = ".skillos"
LASTING = (PermissionError, FileExistsError, IsADirectoryError, NotADirectoryError)
"""Unlike a full disk, these do not mend with waiting, and must not hold up the other edits."""


class Missing(InputError):
    """There is no such skill, episode or edit."""


class Conflict(InputError):
    """What was asked cannot be done as things stand."""


@dataclass(frozen=True)
class Listed:
    name: str
    description: str
    locked: bool
    uses: int = 0
    successes: int = 0


@dataclass
class Library:
    folder: Folder
    journal: Journal

    @classmethod
    @contextmanager
    def open(cls, root: Path, write: bool) -> Iterator["Library"]:
        """A folder has any number of readers, and one writer."""
        file = root / HOME / "journal.sqlite"
        with ExitStack() as stack:
            if write:
                stack.enter_context(_claim(root))
            # SQLite writes beside the journal even to read it.
            usable = write or (os.access(file, os.R_OK) and os.access(file.parent, os.W_OK))
            journal = Journal(file if usable else None)
            stack.enter_context(closing(journal.db))
            library = cls(Folder(root), journal)
            try:
                if write:
                    library.flush()
                yield library
            except sqlite3.Error as error:
                raise Fault(f"cannot use the journal {file}: {error}") from None

    def commit(self, episode: str, success: bool | None, used: Iterable[str], edits: Iterable[Edit]) -> None:
        """Finish an episode. Its status, credit and edits are one transaction, so it applies exactly once."""
        with self.journal.db:
            if self.journal.mark(episode, "done", success):  # it may have been erased meanwhile
                self.journal.credit(used, bool(success))
                for change in self._changes(episode, edits):
                    self.journal.add(change)
        self.flush()

    def revert(self, number: int) -> Change:
        """Undo an edit with a new one, unless that would discard something written since."""
        self.flush()
        done = self.journal.change(number)
        if not done or done.error:
            raise Missing(f"there is no edit {number} that took effect")
        if done.new_file and _text(self._path(done.new_file)) != done.new_text:
            raise Conflict(f"{done.new_name} has changed since edit {number}; revert the later edits first")
        comes_back = done.old_name and done.old_file and done.old_file != done.new_file
        if comes_back and (
            self.folder.current(str(done.old_name)) or self._path(str(done.old_file)).exists()
        ):
            raise Conflict(f"another skill has taken the place of {done.old_name} since edit {number}")
        old, new = (
            (done.new_name, done.new_file, done.new_text),
            (done.old_name, done.old_file, done.old_text),
        )
        with self.journal.db:
            undo = self.journal.add(Change("revert", None, number, *old, *new, pending=True))
        self.flush()
        result = self.journal.change(undo)
        assert result
        if result.error:
            raise Conflict(result.error)
        return result

    def episode(self, id: str) -> Posted:
        if not (posted := self.journal.episode(id)):
            raise Missing(f"there is no episode {id[:200]!r}")
        return posted

    def erase(self, id: str) -> None:
        self.journal.erase(self.episode(id).id)

    def skill(self, name: str) -> Skill:
        if not (skill := self.folder.current(name)):
            raise Missing(f"there is no skill {name[:80]!r}")
        return skill

    def listing(self) -> list[Listed]:
        uses = self.journal.uses()
        return [Listed(s.name, s.description, s.locked, *uses.get(s.name, ())) for s in self.folder.repo]

    def flush(self) -> None:
        """Bring the folder up to the journal. Doing a change twice, or finishing half of one, is safe."""
        for change in self.journal.pending():
            old, new = (self._path(file) if file else None for file in (change.old_file, change.new_file))
            try:
                error = self._write(old, new, change)
            except LASTING as refusal:
                error = f"cannot write {refusal.filename}: {refusal.strerror}"
            if error:
                log.warning("edit %s was not made: %s", change.number, error)
            for file in filter(None, (old, new)):
                self.folder.refresh(file)
            with self.journal.db:
                self.journal.settle(change, error)

    def _changes(self, episode: str, edits: Iterable[Edit]) -> Iterator[Change]:
        planned: dict[str, tuple[str, str | None]] = {}  # one reply may edit what it has just written
        for edit in edits:
            old_name = old_file = old_text = new_name = new_file = new_text = None
            if edit.before:
                old_name = edit.before.name
                pending = planned.pop(old_name, None)
                old_file, old_text = pending or self._on_disk(self.folder.homes[old_name])
            if edit.after:
                new_name, new_text = edit.after.name, edit.after.text
                stays = old_file if new_name == old_name else None
                new_file = stays or self._relative(self.folder.place_for(new_name))
                planned[new_name] = new_file, new_text
            old, new = (old_name, old_file, old_text), (new_name, new_file, new_text)
            yield Change(edit.tool, episode, None, *old, *new, error=edit.error, pending=edit.ok)

    def _write(self, old: Path | None, new: Path | None, change: Change) -> str | None:
        before, after = {new: None, old: change.old_text}, {old: None, new: change.new_text}
        for file in filter(None, (old, new)):
            if _text(file) not in (before[file], after[file]):
                return f"someone else changed {self._relative(file)} first"
        if old and new and old != new:
            bring_companions(old, new, move=True)
        if new:
            write_text(new, change.new_text or "")
        if old and old != new:
            remove_skill(old, self.folder.root)
        return None

    def _on_disk(self, file: Path) -> tuple[str, str | None]:
        return self._relative(file), _text(file)

    def _relative(self, file: Path) -> str:
        return file.relative_to(self.folder.root).as_posix()

    def _path(self, file: str) -> Path:
        # A journal may have come with a folder from elsewhere.
        path = Path(file)
        if path.anchor or ".." in path.parts or not is_skill_file(path.name):
            raise InputError(f"the journal names {file!r}, which is not a skill in {self.folder.root}")
        return self.folder.root / path


def _text(file: Path) -> str | None:
    """With its byte-order mark and line ends, so that a revert gives back the very bytes."""
    return file.read_bytes().decode(errors="replace") if file.is_file() else None


@contextmanager
def _claim(root: Path) -> Iterator[None]:
    if root.is_file() or any(is_skill_file(file.name) for file in root.glob("*")):
        raise InputError(
            f"{root} is a file or a single skill; give the folder that holds the skills' folders"
        )
    (root / HOME).mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        lock = FileLock(root / HOME / "lock", timeout=0).acquire()
    except Timeout:
        raise InputError(f"another process is writing to {root}; stop it, or use its HTTP API") from None
    with lock:
        write_text(root / HOME / ".gitignore", "# The journal holds conversations.\n*\n")
        yield
