"""Tables as people save them: CSV, TSV, JSON Lines or Parquet, with every cell read as text."""

import csv
import json
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any

from skillos.errors import InputError, suggestion
from skillos.files import read_lines, read_start

MAX_ROW_CHARS = 1_000_000
"""In the cells that are kept."""
MAX_CSV_CHARS = 10_000_000
MAX_JSON_CHARS = 64_000_000
"""In a row as it is stored, with its escapes, pictures and unused columns."""
SEPARATORS = ",\t;|"
TITLE_ROWS = 50

_HALF_CHARACTER = re.compile("[\ud800-\udfff]")

Columns = Mapping[str, Sequence[str]]
"""Our name for each column, and the headings that it may have in the file."""

Row = tuple[str, dict[str, Any]]
"""Where a row stands, for messages, and its cells by heading."""


def read_table(path: Path, required: Columns, optional: Columns | None = None) -> list[dict[str, str]]:
    """The rows of `path` under our column names. Empty rows are skipped; required cells must be filled."""
    suffix, optional = path.suffix.lower(), optional or {}
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is a spreadsheet; save it as CSV in UTF-8")
    if suffix == ".parquet":
        rows = _parquet_rows(path)
    elif suffix in (".jsonl", ".ndjson", ".json"):
        rows = json_rows(path, numbers_as_text=True)
    else:
        rows = _separated_rows(path, required, optional)
    table = select(rows, required, optional)
    if not table:
        raise InputError(f"{path} has no rows")
    return table


def select(rows: Iterable[Row], required: Columns, optional: Columns) -> list[dict[str, str]]:
    table: list[dict[str, str]] = []
    present: tuple[str, ...] | None = None
    for place, cells in rows:
        if not any(map(_text, cells.values())):
            continue
        if present != (present := tuple(cells)):  # in JSON Lines each row has its own
            headings = _headings(place, present, required, optional)
        row = {name: "" if heading is None else _text(cells[heading]) for name, heading in headings.items()}
        for name, text in row.items():
            if name in required and not text:
                raise InputError(f"{place}: '{headings[name]}' is empty")
            if _HALF_CHARACTER.search(text):  # JSON can hold one; no file or tokenizer can
                raise InputError(
                    f"{place}: '{headings[name]}' holds half of a character, as a cut emoji does"
                )
        check_length(place, sum(map(len, row.values())))
        table.append(row)
    return table


def json_rows(path: Path, numbers_as_text: bool = False) -> Iterator[Row]:
    """One line at a time. The caller gives `check_length` the text that it keeps of each."""
    if read_start(path).lstrip().startswith("["):
        raise InputError(f"{path}, line 1: expected one JSON object per line, not a JSON array")
    for number, line in enumerate(read_lines(path, MAX_JSON_CHARS), start=1):
        place = f"{path}, line {number}"
        try:
            cells = json.loads(line.strip() or "{}")
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "too deep, or too long a number")
            cause = cause if line.endswith("\n") else f"{cause}; the file may have been cut short"
            raise InputError(f"{place}: expected one JSON object per line ({cause})") from None
        if not isinstance(cells, dict):
            raise InputError(f"{place}: expected one JSON object per line")
        if numbers_as_text and any(isinstance(cell, float) for cell in cells.values()):
            typed = json.loads(line.strip(), parse_float=str)  # so that 1.50 stays 1.50
            cells |= {key: typed[key] for key, cell in cells.items() if isinstance(cell, float)}
        if cells:
            yield place, cells


def _parquet_rows(path: Path) -> Iterator[Row]:
    from pyarrow import ArrowException, parquet

    try:
        rows = parquet.read_table(path).to_pylist()
    except (OSError, ArrowException) as error:
        raise InputError(f"cannot read {path} as Parquet: {error}") from None
    return ((f"{path}, row {number}", row) for number, row in enumerate(rows, start=1))


def _separated_rows(path: Path, required: Columns, optional: Columns) -> Iterator[Row]:
    csv.field_size_limit(MAX_CSV_CHARS)
    lines = read_lines(path, MAX_CSV_CHARS)
    top = list(islice(lines, TITLE_ROWS))
    separator, header_line, header = _find_header(path, top, required)
    _headings(str(path), header, required, optional)
    place, length = f"{path}, line {header_line + 1}", 0
    repeated = [heading.lower() for heading in header]  # joined files repeat their header

    def measured() -> Iterator[str]:
        """Quoted line breaks let one row run over any number of lines."""
        nonlocal length
        for line in chain(top[header_line:], lines):
            length += len(line)
            if length > MAX_CSV_CHARS + 1:
                raise csv.Error(f"a quote is still open after {MAX_CSV_CHARS:,} characters")
            yield line

    reader = csv.reader(measured(), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(f"{place}: more cells than headings; quote text that holds {separator!r}")
            if [cell.strip().lower() for cell in cells[: len(header)]] != repeated:
                yield place, dict(zip(header, cells + [""] * len(header), strict=False))
            place, length = f"{path}, line {header_line + reader.line_num + 1}", 0
    except csv.Error as error:
        raise InputError(f"{place}: {error}; check the quotes in this row") from None


def _find_header(path: Path, top: list[str], required: Columns) -> tuple[str, int, list[str]]:
    """The separator, last line and headings of the first row that names the most required columns."""
    best, most = None, -1
    for start, line in enumerate(top):
        # A heading that was wrapped in its cell runs on into the next lines, as far as a row may.
        reach = sum(length <= MAX_CSV_CHARS + 1 for length in accumulate(map(len, top[start:])))
        for separator in sorted(SEPARATORS, key=line.count, reverse=True):
            reader = csv.reader(top[start : start + reach], delimiter=separator, skipinitialspace=True)
            header = [cell.strip() for cell in next(reader)]
            while header and not header[-1]:
                header.pop()
            plain = set(map(_plain, set(header)))
            named = sum(not plain.isdisjoint(map(_plain, headings)) for headings in required.values())
            if header and named > most:
                best, most = (separator, start + reader.line_num, header), named
            if best and most == len(required):
                return best
    if not best:
        raise InputError(f"{path} is empty")
    return best


def _headings(place: str, present: Sequence[str], required: Columns, optional: Columns) -> dict[str, Any]:
    """For each of our columns, its heading among those present, or None."""
    found = {name: _find(headings, present, place) for name, headings in {**required, **optional}.items()}
    for name, headings in required.items():
        if found[name] is None:
            wanted = " or ".join(f"'{heading}'" for heading in headings)
            others, shown = set(present) - set(found.values()), " ".join(", ".join(present)[:200].split())
            raise InputError(f"{place}: no column {wanted}; found: {shown}{suggestion(headings[0], others)}")
    return found


def _find(headings: Sequence[str], present: Sequence[str], place: str) -> str | None:
    plain = list(map(_plain, present))
    for heading in headings:
        if plain.count(_plain(heading)) > 1:
            raise InputError(f"{place}: more than one column is named '{heading}'")
        if _plain(heading) in plain:
            return present[plain.index(_plain(heading))]
    return None


def _plain(heading: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", heading)).casefold()


def _text(cell: Any) -> str:
    if isinstance(cell, bool | list | dict):
        return json.dumps(cell, ensure_ascii=False, default=str)
    absent = cell is None or (isinstance(cell, float) and math.isnan(cell))  # as pandas marks a gap
    return "" if absent else str(cell).strip()


def check_length(place: str, length: int) -> None:
    if length > MAX_ROW_CHARS:
        raise InputError(f"{place}: a row may hold {MAX_ROW_CHARS:,} characters at most, in what is used")
