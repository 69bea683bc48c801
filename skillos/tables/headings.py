"""Find our columns among a table's headings."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from skillos.errors import InputError, suggestion

Columns = Mapping[str, Sequence[str]]
"""Our name for each column, and the headings that it may have in the file."""

Row = tuple[str, dict[str, Any]]
"""Where a row stands, for messages, and its cells by heading."""


def match(place: str, present: Sequence[str], required: Columns, optional: Columns) -> dict[str, Any]:
    """For each of our columns, its heading among those present, or None."""
    found = {name: _find(headings, present, place) for name, headings in {**required, **optional}.items()}
    for name, headings in required.items():
        if found[name] is None:
            wanted = " or ".join(f"'{heading}'" for heading in headings)
            others, shown = set(present) - set(found.values()), " ".join(", ".join(present)[:200].split())
            raise InputError(f"{place}: no column {wanted}; found: {shown}{suggestion(headings[0], others)}")
    return found


def _find(headings: Sequence[str], present: Sequence[str], place: str) -> str | None:
    plain = list(map(folded, present))
    for heading in headings:
        if plain.count(folded(heading)) > 1:
            raise InputError(f"{place}: more than one column is named '{heading}'")
        if folded(heading) in plain:
            return present[plain.index(folded(heading))]
    return None


def folded(heading: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", heading)).casefold()
