"""In a worker: run a model's SQL where it can only read, and compare its rows with the gold query's."""

import re
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice, product
from pathlib import Path

MAX_VALUE_BYTES = 10_000_000
MAX_RESULT_BYTES = 200_000_000
MAX_HEAP_BYTES = 2_000_000_000
SHOWN_ROWS, SHOWN_CHARS = 20, 200
MAX_ORDERS = 1000
"""Orders of the columns that are tried, where several columns hold the same values."""
READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
DESCRIBING = {"table_info", "table_xinfo", "foreign_key_list", "index_list"}
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/|[();]|\w+""", re.DOTALL)

Rows = list[tuple]


class QueryError(Exception):
    """The query is at fault."""


def run(file: str, query: str, gold: str | None, seconds: float, most: int) -> tuple[bool, str]:
    """Whether `query` gives the rows of `gold`, and what to tell of it. With no `gold`, its first rows."""
    expected = rows_of(file, gold, seconds, most) if gold else []  # its failure is no fault of the model's
    try:
        found = rows_of(file, query, seconds, most, first=None if gold else SHOWN_ROWS + 1)
    except QueryError as error:
        return False, f"Error: {error}"
    if not gold:
        return False, _shown(found)
    # Rows that tie under ORDER BY may come in any order. Breaking the ties both ways shows which do.
    extremes = (
        [rows_of(file, each, seconds, most) for each in _untied(gold, len(expected[0]))] if expected else []
    )
    return any(_same(rows, expected, extremes) for rows in _column_orders(found, expected)), ""


def rows_of(file: str, query: str, seconds: float, most: int, first: int | None = None) -> Rows:
    deadline, rows, size = time.monotonic() + seconds, [], 0
    try:
        with closing(connect(Path(file))) as db:
            db.execute(f"PRAGMA hard_heap_limit = {MAX_HEAP_BYTES}")
            db.set_authorizer(_authorize)
            db.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
            if (cursor := db.execute(query)).description is None:
                raise QueryError("that is no query")
            for row in islice(cursor, first):
                rows.append(tuple(map(_comparable, row)))
                size += sum(len(value) if isinstance(value, str | bytes) else 8 for value in row)
                if len(rows) > most or size > MAX_RESULT_BYTES:
                    raise QueryError(f"the result is too large; at most {most:,} rows are read")
    except (sqlite3.Error, MemoryError, ValueError) as error:
        late = time.monotonic() > deadline
        raise QueryError(
            f"the query ran for over {seconds:g} s" if late else str(error) or "out of memory"
        ) from None
    return rows


def connect(file: Path) -> sqlite3.Connection:
    """It leaves no file behind: not beside the database, and not for sorting."""
    mode = "mode=ro" if Path(f"{file}-wal").exists() else "immutable=1"
    db = sqlite3.connect(f"{file.resolve().as_uri()}?{mode}", uri=True)
    db.text_factory = lambda text: text.decode(errors="replace")  # Spider has text that is not UTF-8
    db.executescript("PRAGMA query_only = ON; PRAGMA temp_store = MEMORY")
    db.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
    return db


def _authorize(action: int, first: str | None, *_: str | None) -> int:
    describes = action == sqlite3.SQLITE_PRAGMA and (first or "").lower() in DESCRIBING
    # SQLite asks this as it sets up a function such as json_each. The connection cannot write.
    sets_up = action == sqlite3.SQLITE_UPDATE and first == "sqlite_master"
    return sqlite3.SQLITE_OK if action in READING or describes or sets_up else sqlite3.SQLITE_DENY


def _comparable(value: object) -> object:
    """A sum in another order differs in its last digits."""
    return float(f"{value:.10g}") if isinstance(value, float) and not value.is_integer() else value


def _untied(query: str, columns: int) -> list[str]:
    """A query that ends with an ORDER BY, with its ties broken upwards and downwards. For any other, none."""
    depth, ordered, end = 0, False, len(query)
    for token in _TOKEN.finditer(query):
        word = token[0].lower()
        depth += (word == "(") - (word == ")")
        ordered |= not depth and word == "order"
        if not depth and word in ("limit", ";"):
            end = min(end, token.start())
    further = ("".join(f", {n + 1} {way}" for n in range(columns)) for way in ("ASC", "DESC"))
    return [f"{query[:end]}\n{keys} {query[end:]}" for keys in further] if ordered else []


def _column_orders(found: Rows, expected: Rows) -> Iterator[Rows]:
    """`found` with its columns in each order that could match."""
    if not (found and expected) or len(found[0]) != len(expected[0]):
        yield found
        return
    ours, theirs = ([Counter(column) for column in zip(*rows, strict=True)] for rows in (found, expected))
    places = [[n for n, column in enumerate(ours) if column == wanted] for wanted in theirs]
    yield found
    for order in islice(product(*places), MAX_ORDERS):
        if len(set(order)) == len(order):
            yield [tuple(row[n] for n in order) for row in found]


def _same(found: Rows, expected: Rows, extremes: Sequence[Rows]) -> bool:
    if Counter(found) not in map(Counter, [expected, *extremes]):  # LIMIT may cut through a tie
        return False
    return not extremes or _agreeing(*extremes) <= _agreeing(extremes[0], found)


def _agreeing(one: Rows, other: Rows) -> set[int]:
    """The positions up to which both hold the same rows."""
    owed: Counter[tuple] = Counter()
    positions = set()
    for position, pair in enumerate(zip(one, other, strict=False)):
        for row, change in zip(pair, (1, -1), strict=True):
            owed[row] += change
            if not owed[row]:
                del owed[row]
        if not owed:
            positions.add(position)
    return positions


def _shown(rows: Sequence[tuple]) -> str:
    lines = [" | ".join(str(value)[:SHOWN_CHARS] for value in row) for row in rows[:SHOWN_ROWS]]
    return "\n".join([*lines, *["(more rows follow)"] * (len(rows) > SHOWN_ROWS)]) or "(no rows)"
