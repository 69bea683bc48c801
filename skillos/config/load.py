"""Turn a recipe and `KEY=VALUE` arguments into checked settings."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from skillos.config.base import Settings
from skillos.config.declared import Declared
from skillos.config.overrides import SEARCH_PATH, SHORT, read, read_loosely, split
from skillos.config.recipes import Recipe
from skillos.core import secrets, yamls
from skillos.errors import InputError, suggestion

S = TypeVar("S", bound=Settings)
Pairs = Sequence[tuple[str, str]]
GROUPS = {key: group for group, key in SHORT.items()}


def load(schema: type[S], args: Sequence[str], default_recipe: str | None = None) -> S:
    """The schema's defaults, then the recipe, then each argument in turn."""
    pairs = [split(arg) for arg in args]
    name = dict(pairs).get("recipe", default_recipe)
    recipe = Recipe.find(name, _folders(pairs, schema))
    pairs = [(key, text) for key, text in pairs if key not in ("recipe", SEARCH_PATH)]
    try:
        unresolved = _overridden(recipe, pairs, schema) | {"recipe": name}
        data = _resolved(unresolved, schema)
    except InputError:
        raise
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
        source = f"the settings of {name}" if name else "the settings"
        raise InputError(f"cannot read {source}: {yamls.describe(error)}") from None

    def located(key: str, value: str) -> str:
        if value.startswith("~/"):  # no shell expands it inside a recipe, nor after `run.dir=`
            return str(Path(value).expanduser())
        typed = any(f"{key}.".startswith(f"{given}.") for given, _ in pairs if given != "env")
        return value if typed or key == "recipe" else recipe.locate(key, value, schema, data)

    if (variables := secrets.referenced(str(unresolved))) and isinstance(data.setdefault("run", {}), dict):
        data["run"]["secrets"] = [*data["run"].get("secrets", []), *variables]
    return schema.parse(_each_text(data, located))


def typed_keys(args: Sequence[str]) -> list[str]:
    """The keys and sections that the user set, in `args` or in a recipe that is not a shipped one."""
    pairs = [split(arg) for arg in args]
    recipe = Recipe.find(dict(pairs).get("recipe"), _folders(pairs, Settings))
    keys = [*recipe.own_keys(), *(key.lstrip("~") for key, _ in pairs if key not in ("recipe", SEARCH_PATH))]
    return sorted(set(keys))


def overridden(schema: type[S], stored: dict[str, Any], args: Sequence[str]) -> S:
    """Settings that a run has stored, with arguments on top."""
    pairs = [split(arg) for arg in args]
    try:
        draft = _applied(stored, pairs, lambda key, text: read_loosely(text))
        tree = _applied(stored, pairs, lambda key, text: read(key, text, Declared.of(key, schema, draft)))
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(f"cannot read the settings: {yamls.describe(error)}") from None
    return schema.parse(tree)


def eval_recipe(args: Sequence[str]) -> str | None:
    """An evaluation's default. The quickstart's small executor suits routing alone."""
    chosen = dict(map(split, args))
    env = chosen.get("env.name", chosen.get("env", "routing"))
    return "quickstart" if env == "routing" and "env._target_" not in chosen else None


def _folders(pairs: Pairs, schema: type[Settings]) -> list[Path]:
    """Those of `hydra.searchpath`, which `--config-dir` sets. Hydra's other keys would do nothing here."""
    folders = []
    for key, text in pairs:
        if key == SEARCH_PATH:
            given = read_loosely(text)
            for folder in given if isinstance(given, list) else [text]:
                folders.append(Path(str(folder).removeprefix("file://")).expanduser())
                if not folders[-1].is_dir():
                    raise InputError(f"there is no folder {folders[-1]} to look for recipes in")
        elif key.partition(".")[0] == "hydra":
            raise schema.unknown_key(key)
    return folders


def _overridden(recipe: Recipe, pairs: Pairs, schema: type[Settings]) -> dict[str, Any]:
    options = [(key, text) for key, text in pairs if recipe.has_option(GROUPS.get(key, key), text)]
    choices = {GROUPS.get(key, key): text for key, text in options}
    tree, given = recipe.compose(choices), dict(pairs)
    if not isinstance(tree.get("env") or {}, dict):
        raise InputError(f"{recipe.file}: env must hold keys, as in 'env: {{name: {tree['env']}}}'")
    recipe.check_not_retyped(schema, tree)
    if ("env" in given or "env._target_" in given) and "env" not in choices:
        tree["env"] = {"name": given.get("env", "custom")}  # the recipe's keys are another environment's
    pairs = [pair for pair in pairs if pair not in options and pair[0] != "env"]
    # A later argument may name the plug-in that declares an earlier one's type.
    draft = _applied(tree, pairs, lambda key, text: read_loosely(text))
    tree = _applied(tree, pairs, lambda key, text: read(key, text, Declared.of(key, schema, draft)))
    env = tree.get("env") or {}
    return tree | {"env": {"name": "custom" if "_target_" in env else "routing", **env}}


def _applied(tree: dict[str, Any], pairs: Pairs, value: Callable[[str, str], Any]) -> Any:
    config = OmegaConf.create(tree)
    for key, text in pairs:
        if key.startswith("~"):
            _delete(config, key[1:], text)
        else:
            OmegaConf.update(config, key, value(key, text), force_add=True)
    return OmegaConf.to_container(config)


def _delete(config: DictConfig, key: str, text: str) -> None:
    """The key goes back to its default."""
    path, _, name = key.rpartition(".")
    section = OmegaConf.select(config, path)
    names = list(map(str, section)) if isinstance(section, DictConfig) else []
    if name not in names:
        raise InputError(f"cannot delete {key}, which the recipe does not set{suggestion(name, names)}")
    if text and section[name] != read_loosely(text):
        raise InputError(f"cannot delete {key}={text}: it is {section[name]}")
    del section[name]


def _resolved(tree: dict[str, Any], schema: type[Settings]) -> dict[str, Any]:
    """`${seed}` may name a key that is left at its default."""
    whole = OmegaConf.create(_over(schema.model_construct().plain(), tree))
    return _only(tree, OmegaConf.to_container(whole, resolve=True, throw_on_missing=True))


def _over(defaults: Any, tree: Any) -> Any:
    if not (isinstance(defaults, dict) and isinstance(tree, dict)):
        return tree
    return defaults | {key: _over(defaults.get(key), value) for key, value in tree.items()}


def _only(tree: Any, whole: Any) -> Any:
    return {key: _only(value, whole[key]) for key, value in tree.items()} if isinstance(tree, dict) else whole


def _each_text(value: Any, change: Callable[[str, str], str], key: str = "") -> Any:
    if isinstance(value, Mapping):
        return {name: _each_text(item, change, f"{key}.{name}".lstrip(".")) for name, item in value.items()}
    if isinstance(value, list):
        return [_each_text(item, change, key) for item in value]
    return change(key, value) if isinstance(value, str) else value
