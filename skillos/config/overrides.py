"""`KEY=VALUE` and `~KEY` arguments, read by Hydra's parser."""

import re
from functools import lru_cache
from itertools import islice
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, ValueType
from hydra.errors import HydraException

from skillos.config.declared import Declared
from skillos.errors import InputError

SHORT = {"curator": "curator.model", "executor": "executor.model", "briefer": "briefer.model"}
SEARCH_PATH = "hydra.searchpath"
OPENING = ("[", "{", "'", '"')


def split(arg: str) -> tuple[str, str]:
    """The key, with its `~` if it has one, and the value as it was typed. A new key needs no `+`."""
    key, equals, value = arg.partition("=")
    if not re.fullmatch(r"(~|\+{0,2})[A-Za-z_][\w.-]*", key) or not (equals or key.startswith("~")):
        raise InputError(f"expected KEY=VALUE, got '{arg}'")
    key = key.lstrip("+")
    return SHORT.get(key, key), value


def read(key: str, text: str, declared: Declared) -> Any:
    """Hydra's reading of a value, except that a name or a path needs no quotes: `2024`, `données (1).csv`."""
    parsed = _parsed(text)
    if declared.is_text and not (declared.takes_several and text.startswith("[")):
        is_quoted = parsed and text.startswith(("'", '"')) and not parsed.is_sweep_override()
        return parsed.value() if parsed and (is_quoted or text == "null") else text
    if parsed is None:
        if text.startswith(OPENING):
            raise InputError(f"cannot read {key}={text}; put text in quotes, as in \"key=['é', 'a (b)']\"")
        return text
    if parsed.is_sweep_override():
        raise InputError(
            f"{key}={text} is several values: try each with `skillos sweep`, or put it in [] or quotes"
        )
    return parsed.value()


def read_loosely(text: str) -> Any:
    """For when the declared type is not known yet."""
    parsed = _parsed(text)
    return text if parsed is None or parsed.is_sweep_override() else parsed.value()


def sweep_values(text: str, most: int) -> list[str]:
    """Those of `1,2`, `range(3)` or `choice(a,b)`. A listed one stays as typed, to name its folder."""
    parsed = _parsed(text)
    if parsed and not parsed.is_sweep_override():
        return [text]
    if parsed and parsed.value_type is not ValueType.SIMPLE_CHOICE_SWEEP:
        if parsed.value_type not in (ValueType.RANGE_SWEEP, ValueType.CHOICE_SWEEP):
            raise InputError(f"cannot sweep {text}: list the values, or use range()")
        values = list(islice(parsed.sweep_string_iterator(), most + 1))
        if not 0 < len(values) <= most:
            raise InputError(f"{text} must have between 1 and {most:,} values")
    else:
        values = _listed(text)
        if len(values) > 1 and not all(values):
            raise InputError(f"{text} has an empty value")
    return list(dict.fromkeys(values))


def _listed(text: str) -> list[str]:
    """A comma inside a list, a mapping, quotes or `${}` does not end the value."""
    values: list[str] = []
    for piece in text.split(","):
        last = values[-1].strip() if values else ""
        if (last.startswith(OPENING) or "${" in last) and _parsed(last) is None:
            values[-1] += f",{piece}"
        else:
            values.append(piece)
    return [value.strip() for value in values]


@lru_cache(4096)
def _parsed(text: str) -> Override | None:
    """None for what Hydra's grammar does not allow without quotes, such as accents and brackets."""
    try:
        return OverridesParser.create().parse_overrides([f"key={text}"])[0]
    except HydraException:
        return None
