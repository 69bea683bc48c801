"""A trained curator on disk: weights, and a `skillos.json` that says how they were prompted."""

import json
from pathlib import Path
from typing import Any

from skillos.agents.prompt import Prompt
from skillos.config import Config
from skillos.config.roles import CuratorRole
from skillos.errors import InputError, unknown
from skillos.files import read_text, write_json, write_text
from skillos.runs import RunFolder, check_format
from skillos.train.checkpoints import Checkpoint, Checkpoints

FORMAT = 1
CARD = "skillos.json"
PROMPT = "curator_prompt.jinja"
AS_TRAINED = ("thinking", "max_tokens", "max_prompt_tokens")
"""The only settings that a curator's folder decides, beside its prompt."""


def write_card(folder: Path, config: Config) -> None:
    """Keep the prompt beside the weights: a later release may word its own differently."""
    role = config.role("curator")
    base = str(Path(role.model).resolve()) if role.model and Path(role.model).is_dir() else role.model
    write_text(folder / PROMPT, read_text(Prompt(config.curator.prompt).path))
    curator = {"model": base, "prompt": PROMPT, **role.model_dump(include=set(AS_TRAINED))}
    write_json(folder / CARD, {"format": FORMAT, "curator": curator, "retrieval": {"k": config.retrieval.k}})


def read_card(folder: Path) -> dict[str, Any]:
    try:
        card = json.loads(read_text(folder / CARD))
        check_format(folder / CARD, card["format"], FORMAT)
        return {**card, "curator": dict(card["curator"])}
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{folder / CARD} is damaged: {error}") from None


def find_checkpoint(path: Path) -> Checkpoint | None:
    """The checkpoint at `path`, or the best one of the run there."""
    if (path / "checkpoint.json").exists():
        return Checkpoint.read(path)
    return Checkpoints(RunFolder(path)).best() if (path / "config.yaml").exists() else None


def curator_step(path: str | Path) -> int | None:
    checkpoint = find_checkpoint(Path(path))
    return checkpoint.step if checkpoint else None


def curator_folder(model: str) -> Path | None:
    """The folder with the weights and the card, if `model` is a run, a checkpoint or an export."""
    path = Path(model)
    # A mistyped run or a pruned checkpoint would otherwise be looked for on the hub, at the first curation.
    if not path.exists() and path.parent.name and any(map(_is_ours, path.parent.glob("*"))):
        raise unknown("curator", model, (str(p) for p in path.parent.glob("*") if _is_ours(p)))
    checkpoint = find_checkpoint(path)
    folder = checkpoint.curator if checkpoint else Path(model)
    return folder if (folder / CARD).exists() else None


def _is_ours(path: Path) -> bool:
    return any((path / name).is_file() for name in (CARD, "checkpoint.json", "metrics.jsonl"))


def curator_settings(config: Config) -> CuratorRole:
    """The curator's settings, with a trained one's weights and prompt put in."""
    role = config.curator
    if not role.model or not (folder := curator_folder(role.model)):
        return role
    trained = read_card(folder)["curator"]
    changes = {key: trained[key] for key in AS_TRAINED if key in trained}
    changes["prompt"] = str(folder / Path(str(trained.get("prompt", PROMPT))).name)
    if not role.base_url:  # a server already has the weights, under the name that was given
        is_adapter = (folder / "adapter_config.json").exists()
        changes |= (
            {"model": trained.get("model"), "adapter": str(folder)} if is_adapter else {"model": str(folder)}
        )
    return CuratorRole.parse({**role.plain(), **changes})
