"""Limits on the YAML that users and models write, checked before anything is built from it."""

import yaml

from skillos.errors import InputError

MAX_DEPTH = 32
MAX_VALUES = 100_000

Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def check_size(text: str) -> None:
    """Refuse deep nesting, and aliases that would expand to more than `MAX_VALUES` values."""
    values = 0
    anchored: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
            anchored[event.anchor] = MAX_VALUES  # until it closes: an alias inside it never ends
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_collections.pop()
            anchored[anchor] = values - start
        values += anchored.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(open_collections) > MAX_DEPTH:
            raise InputError(f"YAML is nested more than {MAX_DEPTH} levels deep")
        if values > MAX_VALUES:
            raise InputError(f"YAML expands to more than {MAX_VALUES:,} values")
