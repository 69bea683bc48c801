"""The journal: every accepted episode and every edit, in SQLite."""

import sqlite3
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from skillos.errors import InputError
from skillos.runs import check_format

FORMAT = 1
_TABLES = f"""
BEGIN;
CREATE TABLE episodes (
    position INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE NOT NULL, time TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'queued', success INTEGER, error TEXT, report TEXT
);
CREATE INDEX episodes_by_status ON episodes (status, position);
CREATE TABLE edits (
    number INTEGER PRIMARY KEY, time TEXT NOT NULL, tool TEXT NOT NULL, episode TEXT, reverts INTEGER,
    old_name TEXT, old_file TEXT, old_text TEXT, new_name TEXT, new_file TEXT, new_text TEXT,
    error TEXT, pending INTEGER NOT NULL
);
CREATE INDEX edits_by_episode ON edits (episode);
CREATE INDEX edits_pending ON edits (number) WHERE pending;
CREATE TABLE uses (name TEXT PRIMARY KEY, uses INTEGER NOT NULL, successes INTEGER NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Posted:
    """An accepted episode."""

    position: int
    id: str
    time: str
    status: Literal["queued", "done", "failed"]
    success: bool | None
    error: str | None
    report: str | None
    """What the agent sent, as JSON. None once it is erased."""


@dataclass(frozen=True)
class Change:
    """An attempted edit, with the file's exact text before and after. Paths are relative to the folder."""

    tool: str
    episode: str | None = None
    reverts: int | None = None
    old_name: str | None = None
    old_file: str | None = None
    old_text: str | None = None
    new_name: str | None = None
    new_file: str | None = None
    new_text: str | None = None
    error: str | None = None
    """Why it changed nothing."""
    pending: bool = False
    """Decided, but perhaps not yet in the folder."""
    number: int | None = None
    time: str = field(default_factory=_now)


class Journal:
    """Methods that write do so in the caller's transaction: `with journal.db:`."""

    def __init__(self, path: Path | None) -> None:
        """Without a path it is empty, and lives in memory."""
        try:
            self.db = sqlite3.connect(path or ":memory:")
            self.db.row_factory = sqlite3.Row
            version = self.db.execute("PRAGMA user_version").fetchone()[0]
            check_format(path or Path(), version, FORMAT)
            self.db.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;")
            if not version:
                self.db.executescript(f"PRAGMA journal_mode = WAL; {_TABLES}")
        except sqlite3.Error as error:
            raise InputError(f"cannot open the journal {path}: {error}") from None

    def enqueue(self, id: str, report: str) -> None:
        self.db.execute("REPLACE INTO episodes (id, time, report) VALUES (?, ?, ?)", (id, _now(), report))

    def is_new(self, id: str) -> bool:
        """A failed episode changed nothing, so it may be sent again."""
        posted = self.episode(id)
        return posted is None or (posted.status == "failed" and posted.report is not None)

    def episode(self, id: str) -> Posted | None:
        row = self.db.execute("SELECT * FROM episodes WHERE id = ?", (id,)).fetchone()
        return Posted(**row) if row else None

    def next(self) -> Posted | None:
        query = "SELECT * FROM episodes WHERE status = 'queued' ORDER BY position LIMIT 1"
        return Posted(**row) if (row := self.db.execute(query).fetchone()) else None

    def count(self, status: str) -> int:
        return self.db.execute("SELECT count(*) FROM episodes WHERE status = ?", (status,)).fetchone()[0]

    def mark(self, id: str, status: str, success: bool | None = None, error: str | None = None) -> bool:
        """Say how a queued episode stands. False if it is no longer queued."""
        query = "UPDATE episodes SET status = ?, success = ?, error = ? WHERE id = ? AND status = 'queued'"
        return bool(self.db.execute(query, (status, success, error, id)).rowcount)

    def erase(self, id: str) -> None:
        """Overwrite the conversation on disk, in a transaction of its own. The id stays taken."""
        with self.db:
            self.mark(id, "failed")
            self.db.execute("UPDATE episodes SET report = NULL, error = NULL WHERE id = ?", (id,))
            self.db.execute("UPDATE edits SET error = 'erased' WHERE episode = ? AND error NOT NULL", (id,))
        self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def add(self, change: Change) -> int:
        fields = asdict(change)
        query = f"INSERT INTO edits ({', '.join(fields)}) VALUES (:{', :'.join(fields)})"
        return self.db.execute(query, fields).lastrowid or 0

    def settle(self, change: Change, error: str | None) -> None:
        """The change is in the folder, or never will be. A skill's counts follow it to a new name."""
        self.db.execute("UPDATE edits SET pending = 0, error = ? WHERE number = ?", (error, change.number))
        if not error and change.new_name and change.new_name != change.old_name:
            if change.old_name or not change.reverts:  # a deleted skill that comes back keeps its counts
                self.db.execute("DELETE FROM uses WHERE name = ?", (change.new_name,))
            self.db.execute("UPDATE uses SET name = ? WHERE name = ?", (change.new_name, change.old_name))

    def change(self, number: int) -> Change | None:
        return next(iter(self._changes("number = ?", str(number))), None)

    def changes_by(self, episode: str) -> list[Change]:
        return self._changes("episode = ?", episode)

    def pending(self) -> list[Change]:
        return self._changes("pending")

    def history(self, name: str | None = None) -> list[Change]:
        """The edits that took effect, oldest first; for one skill, also those under its earlier names."""
        changes = self._changes("error IS NULL")
        if name is None:
            return changes
        names, found = {name}, []
        for change in reversed(changes):
            if names & {change.old_name, change.new_name}:
                names.add(change.old_name or name)
                found.append(change)
        return found[::-1]

    def edit_counts(self) -> list[tuple[str, bool, int]]:
        """Each tool, whether the edit took effect, and how often."""
        return self.db.execute("SELECT tool, error IS NULL, count(*) FROM edits GROUP BY 1, 2").fetchall()

    def credit(self, names: Iterable[str], success: bool) -> None:
        query = (
            "INSERT INTO uses VALUES (?, 1, ?) ON CONFLICT (name)"
            " DO UPDATE SET uses = uses + 1, successes = successes + excluded.successes"
        )
        self.db.executemany(query, [(name, success) for name in names])

    def uses(self) -> dict[str, tuple[int, int]]:
        """By skill: the episodes that were given it, and how many of them succeeded."""
        return {name: (uses, successes) for name, uses, successes in self.db.execute("SELECT * FROM uses")}

    def _changes(self, condition: str, *values: str) -> list[Change]:
        rows = self.db.execute(f"SELECT * FROM edits WHERE {condition} ORDER BY number", values)
        return [Change(**row) for row in rows]
