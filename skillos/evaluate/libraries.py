"""Where an evaluation leaves each method's skills, and what a library built beforehand has cost."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from skillos.errors import InputError
from skillos.evaluate.figures import Arm
from skillos.files import read_text, write_json
from skillos.llm import Usage
from skillos.runs import RunFolder, check_format
from skillos.skills.skill import slug

FORMAT = 1


def library_folder(run: RunFolder, arm: Arm) -> Path:
    return run.path.joinpath("libraries", *(slug(label) or "unnamed" for label in arm))


def save_cost(folder: Path, usage: Mapping[str, Usage]) -> None:
    write_json(folder / "cost.json", {"format": FORMAT, "usage": {k: asdict(v) for k, v in usage.items()}})


def preparation(folder: Path) -> tuple[dict[str, Usage], dict[str, int]]:
    """The tokens and the counts (of malformed replies, say) of building the library, if one was built."""
    cost, counts = (stored(folder / name) for name in ("cost.json", "counts.json"))
    return {role: Usage(**used) for role, used in cost.get("usage", {}).items()}, counts


def stored(path: Path) -> dict:
    """A JSON file that an evaluation wrote, without its version. Empty if it has not been written."""
    if not path.exists():
        return {}
    text = read_text(path)
    try:
        data = json.loads(text)
        version = data.pop("format")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged: {error!r}") from None
    check_format(path, version, FORMAT)
    return data
