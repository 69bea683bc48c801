"""Write docs/config.md from the settings' own docstrings. A test checks that the page is current."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from pydantic.fields import FieldInfo

from skillos.config import Config
from skillos.config.base import Settings
from skillos.config.roles import Role

PAGE = Path(__file__).parents[1] / "docs" / "config.md"
HEAD = """# Config reference

A command's settings are the defaults below, then its recipe, then each `KEY=VALUE` argument. A recipe is a
YAML file of the same keys; it can build on a shipped one with `defaults: [quickstart, _self_]`. `curator=X`
is short for `curator.model=X`, and `env=NAME` drops the recipe's `env.*` keys.

The keys of environments are in [benchmarks.md](benchmarks.md) and [your-own-tasks.md](your-own-tasks.md),
those of methods on their pages under [evaluate.md](evaluate.md), and those of `serve` and `curate` in
[serve.md](serve.md). `scripts/config_reference.py` writes this page.
"""


def section_of(field: FieldInfo) -> type[Settings] | None:
    kinds = [field.annotation] + [
        kind for kind in get_args(field.annotation) if type(None) in get_args(field.annotation)
    ]
    return next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Settings)), None)


def rows(settings: type[Settings], prefix: str) -> Iterator[str]:
    for name, field in settings.model_fields.items():
        default, inner = field.get_default(call_default_factory=True), section_of(field)
        common = Role.model_fields.get(name) if issubclass(settings, Role) and settings is not Role else None
        if not (common and common.get_default(call_default_factory=True) == default) and not isinstance(
            default, Settings
        ):
            meaning = " ".join((field.description or "As for every role.").split()).replace("|", r"\|")
            yield f"| `{prefix}{name}` | `{json.dumps(default, default=str)}` | {meaning} |"
        if inner and prefix:
            yield from rows(inner, f"{prefix}{name}.")


def page() -> str:
    sections = {name: kind for name, field in Config.model_fields.items() if (kind := section_of(field))}
    roles = {name: kind for name, kind in sections.items() if issubclass(kind, Role)}
    tables = {
        "Top level": list(rows(Config, "")),
        f"Every role: {', '.join(roles)}": list(rows(Role, "ROLE.")),
        **{name: list(rows(kind, f"{name}.")) for name, kind in sections.items() if kind is not Role},
    }
    header = "| Key | Default | Meaning |\n|---|---|---|\n"
    return HEAD + "".join(
        f"\n## {title}\n\n{header}" + "\n".join(lines) + "\n" for title, lines in tables.items()
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
