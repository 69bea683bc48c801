"""Tables as people save them: CSV, TSV, JSON Lines or Parquet, with every cell read as text."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from skillos.errors import InputError
from skillos.files import read_text

MAX_ROW_CHARS = 1_000_000
SEPARATORS = ",\t;|"
TITLE_ROWS = 50

Columns = Mapping[str, Sequence[str]]
"""Our name for each column, and the headings that it may have in the file."""

Row = tuple[str, dict[str, Any]]
"""Where a row stands, for messages, and its cells by heading."""


def read_table(path: Path, required: Columns, optional: Columns | None = None) -> list[dict[str, str]]:
    """The rows of `path` under our column names. Empty rows are skipped; required cells must be filled."""
    if path.suffix.lower() == ".parquet":
        rows = _parquet_rows(path)
    elif path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        rows = json_rows(path, numbers_as_text=True)
    else:
        rows = _separated_rows(path, required)
    table = select(rows, required, optional or {})
    if not table:
        raise InputError(f"{path} has no rows")
    return table


def select(rows: Iterable[Row], required: Columns, optional: Columns) -> list[dict[str, str]]:
    table = []
    for place, cells in rows:
        if not any(map(_text, cells.values())):
            continue
        row = {}
        for name, headings in {**required, **optional}.items():
            heading = _find(headings, cells, place)
            if name in required and heading is None:
                raise _no_column(place, headings, cells)
            row[name] = "" if heading is None else _text(cells[heading])
            if name in required and not row[name]:
                raise InputError(f"{place}: '{heading}' is empty")
        table.append(row)
    return table


def json_rows(path: Path, numbers_as_text: bool = False) -> Iterator[Row]:
    number = str if numbers_as_text else None
    for line_number, line in enumerate(read_text(path).split("\n"), start=1):
        place = f"{path}, line {line_number}"
        if len(line) > MAX_ROW_CHARS:
            raise InputError(f"{place}: a row may hold {MAX_ROW_CHARS:,} characters at most")
        try:
            cells = json.loads(line.strip() or "{}", parse_int=number, parse_float=number)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{place}: expected one JSON object per line ({error})") from None
        if not isinstance(cells, dict):
            raise InputError(f"{place}: expected one JSON object per line")
        if cells:
            yield place, cells


def _parquet_rows(path: Path) -> Iterator[Row]:
    from pyarrow import ArrowException, parquet

    try:
        rows = parquet.read_table(path).to_pylist()
    except (OSError, ArrowException) as error:
        raise InputError(f"cannot read {path} as Parquet: {error}") from None
    return ((f"{path}, row {number}", row) for number, row in enumerate(rows, start=1))


def _separated_rows(path: Path, required: Columns) -> Iterator[Row]:
    csv.field_size_limit(MAX_ROW_CHARS)
    text = read_text(path)
    separator, header_line, header = _find_header(path, text, required)
    reader = csv.reader(islice(io.StringIO(text), header_line, None), delimiter=separator, strict=True)
    place = f"{path}, line {header_line + 1}"
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(f"{place}: more cells than headings; quote text that holds {separator!r}")
            if [cell.strip() for cell in cells[: len(header)]] != header:  # joined files repeat their header
                yield place, dict(zip(header, cells + [""] * len(header), strict=False))
            place = f"{path}, line {header_line + reader.line_num + 1}"
    except csv.Error as error:
        raise InputError(f"{place}: {error}; check the quotes in this row") from None


def _find_header(path: Path, text: str, required: Columns) -> tuple[str, int, list[str]]:
    """The separator, line number and headings of the first line that names every required column."""
    candidates = [
        (separator, number, [cell.strip() for cell in next(_split(line, separator), [])])
        for number, line in enumerate(islice(io.StringIO(text), TITLE_ROWS), start=1)
        for separator in sorted(SEPARATORS, key=line.count, reverse=True)
    ]

    def absent(header: list[str]) -> list[Sequence[str]]:
        return [headings for headings in required.values() if _find(headings, header, str(path)) is None]

    if not candidates:
        raise InputError(f"{path} is empty")
    separator, number, header = min(candidates, key=lambda candidate: len(absent(candidate[2])))
    if absent(header):
        raise _no_column(str(path), absent(header)[0], header)
    while not header[-1]:
        header.pop()
    return separator, number, header


def _split(line: str, separator: str) -> Iterator[list[str]]:
    return csv.reader([line[:MAX_ROW_CHARS]], delimiter=separator, skipinitialspace=True)


def _find(headings: Sequence[str], present: Iterable[str], place: str) -> str | None:
    for heading in headings:
        matches = [name for name in present if _plain(name) == _plain(heading)]
        if len(matches) > 1:
            raise InputError(f"{place}: more than one column is named '{heading}'")
        if matches:
            return matches[0]
    return None


def _plain(heading: str) -> str:
    return re.sub(r"[\s_-]+", "", heading).casefold()


def _text(cell: Any) -> str:
    if cell is None:
        return ""
    return cell.strip() if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False, default=str)


def _no_column(place: str, headings: Sequence[str], present: Iterable[str]) -> InputError:
    wanted = " or ".join(f"'{heading}'" for heading in headings)
    return InputError(f"{place}: no column {wanted}; found: {', '.join(present)[:200]}")
