"""Turn a recipe and `key=value` arguments into a checked config, with Hydra."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, OverrideParseException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from skillos import yamls
from skillos.config import Config
from skillos.errors import InputError, unknown
from skillos.files import read_text, shipped

MAX_RECIPE_CHARS = 1_000_000
SHORT = {"curator": "curator.model", "executor": "executor.model"}
TEXT_KEY = re.compile(r"(^|[._])(path|dir|out|repo|model|adapter|library|prompt|tokenizer|column|url)$")
OTHER_BASE = re.compile(r"[-+]?(0[0-7_]+|[1-9]\d*(:[0-5]?\d)+)")
"""YAML takes `016` for 14, and `1:30` for 90."""


def compose(args: Sequence[str], default_recipe: str | None = None) -> Config:
    return Config.parse(compose_plain(args, default_recipe))


def compose_eval(args: Sequence[str]) -> Config:
    """The quickstart's small executor is a fit default for routing alone."""
    chosen = dict(map(split, args))
    on_routing = chosen.get("env", "routing") == "routing" and "env._target_" not in chosen
    return compose(args, default_recipe="quickstart" if on_routing else None)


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
        data = _expand_home(OmegaConf.to_container(composed, resolve=True))
    except OverrideParseException as error:
        given = error.override.lstrip("+")
        raise InputError(f"cannot read {given}; put text in quotes, as in \"key=['é', 'a (b)']\"") from None
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
        source = f"the settings of {recipe}" if recipe else "the settings"
        raise InputError(f"cannot read {source}: {yamls.describe(error)}") from None
    if not isinstance(env := data.get("env") or {}, dict):
        raise InputError(f"{recipe}: env must hold keys, as in 'env: {{name: {env}}}'")
    return {**data, "recipe": recipe, "env": {"name": "custom" if "_target_" in env else "routing", **env}}


def split(arg: str) -> tuple[str, str]:
    key, equals, value = arg.partition("=")
    if not equals or not re.fullmatch(r"\+{0,2}[A-Za-z_][\w.-]*", key):
        raise InputError(f"expected KEY=VALUE, got '{arg}'")
    if key.lstrip("+").partition(".")[0] == "hydra":  # it would be accepted, and change nothing
        raise unknown("key", key, Config.dotted_keys())
    return SHORT.get(key.lstrip("+"), key.lstrip("+")), value


def shipped_recipes() -> Path:
    return shipped("recipes").resolve()


def _override(key: str, value: str) -> str:
    """`++` lets every key through to our own check, which knows the near matches."""
    is_text = TEXT_KEY.search(key) or value.startswith("~/")
    # A path may well be `[old] data [2]`. Of the keys that hold text, only `base_url` takes a list too.
    is_structure = re.fullmatch(r"\[.*\]|\{.*\}", value) and (not is_text or key.endswith("url"))
    if not (is_structure or re.fullmatch(r"null|'.*'|\".*\"", value)) and (is_text or not value.isascii()):
        value = _quoted(value)
    return f"++{key}={value}"


def _quoted(text: str) -> str:
    """Hydra refuses accents, Chinese and brackets in a bare value, and would expand `${...}`."""
    return QuotedString(text.replace("${", r"\${"), Quote.single).with_quotes()


def _expand_home(value: Any) -> Any:
    """No shell does it inside a recipe, nor after `run.dir=`."""
    if isinstance(value, dict):
        return {key: _expand_home(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_expand_home, value))
    return str(Path(value).expanduser()) if isinstance(value, str) and value.startswith("~/") else value


def _recipe_file(recipe: str) -> Path:
    known = {file.stem: file for file in shipped_recipes().glob("*.yaml")}
    if recipe in known:
        return known[recipe]
    file = Path(_expand_home(recipe))
    if not file.suffix:
        raise unknown("recipe", recipe, known)
    if file.suffix != ".yaml":
        raise InputError(f"{file}: a recipe's name must end in .yaml")
    text = read_text(file, MAX_RECIPE_CHARS)
    try:
        yamls.check_size(text)
        if not isinstance(yaml.compose(text, yamls.Loader), yaml.MappingNode):
            raise InputError("a recipe must be a list of 'key: value' lines")
        _check_not_retyped(text)
    except (InputError, yaml.YAMLError) as error:
        raise InputError(f"{file}: {yamls.describe(error)}") from None
    return file.resolve()


def _check_not_retyped(text: str) -> None:
    """Refuse a bare `016` anywhere, and a bare `1.10` or `no` where a name belongs."""
    key = ""
    for before, token in pairwise(yaml.scan(text, yamls.Loader)):
        if not (isinstance(token, yaml.ScalarToken) and token.plain):
            continue
        typed = token.value
        key = typed if isinstance(before, yaml.KeyToken) else key
        is_name = isinstance(before, yaml.ValueToken) and TEXT_KEY.search(key)
        if OTHER_BASE.fullmatch(typed) or (is_name and re.fullmatch(r"\w[\w.+-]*", typed)):
            read = OmegaConf.create(f"value: {typed}").value
            if read is not None and str(read) != typed:
                advice = "put it in quotes" if is_name else "put it in quotes, or write a plain number"
                raise InputError(f"line {token.start_mark.line + 1}: YAML reads {typed} as {read}; {advice}")
