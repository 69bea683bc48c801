"""Reading text, and writing it so that a kill at any moment leaves a whole file."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from skillos.errors import InputError


def shipped(folder: str) -> Path:
    """A top-level folder such as `recipes`: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def write_text(path: Path, text: str) -> None:
    """Replace `path` in one step: readers see the old text or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("w", encoding="utf-8", newline="\n") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, data: Any) -> None:
    write_text(path, json.dumps(data, indent=2) + "\n")


class Log:
    """An append-only JSON Lines file. A row exists once its line break does."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for number, line in enumerate(self._whole_lines(), start=1):
            try:
                if line.strip():
                    yield json.loads(line)
            except ValueError as error:
                raise InputError(f"{self.path}, line {number}: {error}") from None

    def append(self, rows: Iterable[dict[str, Any]]) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def rewind(self, size: int | None = None) -> None:
        """Forget what came after `size` bytes; by default only a last line that a kill cut short."""
        size = sum(map(len, self._whole_lines())) if size is None else size
        if size < self.size:
            os.truncate(self.path, size)

    def _whole_lines(self) -> Iterator[bytes]:
        if self.path.exists():
            with self.path.open("rb") as file:
                yield from (line for line in file if line.endswith(b"\n"))
