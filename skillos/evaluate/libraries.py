"""What a library that was built before the test has cost."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from skillos.files import write_json
from skillos.formats import read_stored
from skillos.llm import Usage

FORMAT = 1


def save_cost(folder: Path, usage: Mapping[str, Usage]) -> None:
    write_json(folder / "cost.json", {"format": FORMAT, "usage": {k: asdict(v) for k, v in usage.items()}})


def preparation(folder: Path) -> tuple[dict[str, Usage], dict[str, int]]:
    """The tokens and the counts (of malformed replies, say) of building the library, if one was built."""
    cost, counts = (stored(folder / name) for name in ("cost.json", "counts.json"))
    return {role: Usage(**used) for role, used in cost.get("usage", {}).items()}, counts


def stored(path: Path) -> dict[str, Any]:
    return read_stored(path, FORMAT, missing_ok=True)
