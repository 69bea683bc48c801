"""Turn a recipe and `key=value` arguments into a checked config, with Hydra."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import hydra
import yaml
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from skillos import yamls
from skillos.config import Config
from skillos.errors import InputError, unknown
from skillos.files import read_text, shipped

SHORT = {"curator": "curator.model", "executor": "executor.model"}
TEXT_KEY = re.compile(r"(^|[._])(path|dir|out|repo|model|adapter|library|prompt|tokenizer|column|url)$")


def compose(args: Sequence[str], default_recipe: str | None = None) -> Config:
    return Config.parse(compose_plain(args, default_recipe))


def compose_plain(args: Sequence[str], default_recipe: str | None = None) -> dict[str, Any]:
    pairs = [split(arg) for arg in args]
    chosen = dict(pairs)
    recipe = chosen.get("recipe", default_recipe)
    file = _recipe_file(recipe) if recipe else None
    overrides = [f"hydra.searchpath=[{_quoted(f'file://{shipped_recipes()}')}]"] if file else []
    if "env" in chosen or "env._target_" in chosen:  # the recipe's `env.*` keys are another environment's
        overrides += ["++env.name=none", "~env", f"++env.name={_quoted(chosen.get('env', 'custom'))}"]
    overrides += [_override(key, value) for key, value in pairs if key not in ("recipe", "env")]
    try:
        with hydra.initialize_config_dir(str(file.parent if file else shipped_recipes()), version_base=None):
            composed = hydra.compose(file.name if file else None, overrides)
        data = cast(dict[str, Any], OmegaConf.to_container(composed, resolve=True))
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
        raise InputError(f"cannot read the settings: {str(error).strip().splitlines()[0]}") from None
    return {**data, "recipe": recipe, "env": {"name": "routing", **data.get("env", {})}}


def split(arg: str) -> tuple[str, str]:
    key, equals, value = arg.partition("=")
    if not equals or not re.fullmatch(r"\+{0,2}[A-Za-z_][\w.-]*", key):
        raise InputError(f"expected KEY=VALUE, got '{arg}'")
    return SHORT.get(key.lstrip("+"), key.lstrip("+")), value


def shipped_recipes() -> Path:
    return shipped("recipes").resolve()


def _override(key: str, value: str) -> str:
    """`++` lets every key through to our own check, which knows the near matches."""
    is_structure = re.fullmatch(r"null|\[.*\]|\{.*\}|'.*'|\".*\"", value)
    if not is_structure and (TEXT_KEY.search(key) or not value.isascii()):
        value = _quoted(str(Path(value).expanduser()) if value.startswith("~/") else value)
    return f"++{key}={value}"


def _quoted(text: str) -> str:
    """Hydra refuses accents, Chinese and brackets in a bare value, and would expand `${...}`."""
    return QuotedString(text.replace("${", r"\${"), Quote.single).with_quotes()


def _recipe_file(recipe: str) -> Path:
    known = {file.stem: file for file in shipped_recipes().glob("*.yaml")}
    if recipe in known:
        return known[recipe]
    file = Path(recipe)
    if not file.suffix:
        raise unknown("recipe", recipe, known)
    if file.suffix != ".yaml":
        raise InputError(f"{file}: a recipe's name must end in .yaml")
    text = read_text(file)
    try:
        yamls.check_size(text)
    except (InputError, yaml.YAMLError) as error:
        raise InputError(f"{file}: {' '.join(str(error).split())}") from None
    return file.resolve()
