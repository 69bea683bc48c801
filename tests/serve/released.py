"""A folder as release 0.1 left it, stopped by a full disk with one edit half made and one episode queued."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

SAMPLE = Path(__file__).parents[1] / "samples" / "served-1"


def released_folder(root):
    shutil.copytree(SAMPLE, root, ignore=shutil.ignore_patterns("*.sql"), dirs_exist_ok=True)
    (root / ".skillos").mkdir()
    with closing(sqlite3.connect(root / ".skillos" / "journal.sqlite")) as db:
        db.executescript("PRAGMA journal_mode = WAL;" + (SAMPLE / "journal.sql").read_text())
    return root
