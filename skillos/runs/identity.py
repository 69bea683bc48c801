"""Which settings make a run what it is, and which only say where or how long it goes."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from skillos import secrets, seeds
from skillos.config import Config
from skillos.config.roles import Role

Names = tuple[str, ...]

MAY_CHANGE = {
    "run",
    "launch",
    "verl",
    "embedder.device",
    "eval.test",
    "eval.token_budget",
    "train.steps",
    "train.save_every",
    "train.keep",
    "train.micro_batch_tokens",
    "train.gradient_checkpointing",
}
"""These keys and sections may differ when a run resumes. A plug-in's keys never may, whatever their names."""
CONNECTION = {"api_key_env", "concurrency", "retries", "timeout", "device"}
"""So may these keys of any role."""
ROLES = {name for name, field in Config.model_fields.items() if isinstance(field.default, Role)}


def identity(plain: Mapping[str, Any], addresses: bool) -> dict[str, Any]:
    """By dotted key, without secrets. Servers' `addresses` count where nothing else says what they serve."""
    launched = _launched(plain)
    return {
        ".".join(names): value
        for names, value in _settings(secrets.masked(plain))
        if not _is_address(names) or (addresses and names[0] not in launched)
    }


def settings(plain: Mapping[str, Any]) -> Iterator[tuple[Names, Any]]:
    return ((names, value) for names, value in _settings(plain) if not _is_address(names))


def digest(value: Any) -> str:
    """Six hex digits: enough to tell values apart, and too few to give a secret away."""
    return f"{seeds.derive(json.dumps(value, sort_keys=True)):016x}"[-6:]


def _settings(section: Mapping[str, Any], at: Names = ()) -> Iterator[tuple[Names, Any]]:
    for name, value in section.items():
        names = (*at, str(name))
        if _may_change(names, section):
            continue
        if isinstance(value, Mapping):
            yield from _settings(value, names)
        else:
            yield names, value


def _may_change(names: Names, section: Mapping[str, Any]) -> bool:
    match names:
        case ("env", "workers") | ("eval", "envs", _, "workers"):
            return "_target_" not in section
    return ".".join(names) in MAY_CHANGE or _key_of_a_role(names) in CONNECTION


def _is_address(names: Names) -> bool:
    return _key_of_a_role(names) == "base_url"


def _key_of_a_role(names: Names) -> str | None:
    match names:
        case ("eval", "executors" | "curators", _, key):
            return key
        case (role, key) if role in ROLES:
            return key
    return None


def _launched(plain: Mapping[str, Any]) -> set[str]:
    """The roles whose model `skillos launch` has started, on any free port."""
    servers = plain.get("launch", {}).get("servers", {})
    return {role for role in servers if plain.get(role, {}).get("api_key_env") == secrets.LAUNCH_KEY}
