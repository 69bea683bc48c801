"""The one argument parser. It takes out a command's options, and leaves its other words as they are."""

import argparse
import json
import re
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NoReturn

from skillos.errors import InputError, suggestion

HYDRA: dict[str, dict[str, Any]] = {
    "--cfg -c": {"choices": ["job"]},
    "--config-dir -cd --config-path -cp": {"action": "append", "default": []},
    "--config-name -cn": {},
    "--multirun -m": {"action": "store_true"},
}
"""The options of every command that has settings."""
HYDRA_HELP = """  --cfg job          print the settings, and run nothing
  --config-dir DIR   look for recipes and config groups in DIR too
  ~KEY               take KEY out of the recipe, so that it has its default"""


class _Parser(argparse.ArgumentParser):
    """Its errors are one line, as all of ours are."""

    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def parse(command: ModuleType, args: Sequence[str]) -> tuple[list[str], dict[str, Any]]:
    """The words and the options. After a bare `--`, everything is a word."""
    declared = getattr(command, "OPTIONS", {}) | (HYDRA if hasattr(command, "configure") else {})
    parser = _Parser(add_help=False, allow_abbrev=False)
    for names, settings in declared.items():
        parser.add_argument(*names.split(), **settings)
    end = args.index("--") if "--" in args else len(args)
    found, words = parser.parse_known_args(args[:end])
    for word in words:
        if re.fullmatch(r"--[\w-]+(=.*)?", word):
            known = [names.split()[0] for names in declared]
            advice = suggestion(word.partition("=")[0], known) or "; settings are written KEY=VALUE"
            raise InputError(f"unknown option '{word}'{advice}")
    options = vars(found)
    return [*words, *args[end + 1 :], *_as_settings(options)], options


def _as_settings(options: dict[str, Any]) -> list[str]:
    """Hydra's options become `KEY=VALUE` words, which a sweep or a launch hands on to its processes."""
    if options.pop("multirun", False):
        raise InputError("in place of --multirun, run `skillos sweep` with the same settings")
    words = []
    if folders := options.pop("config_dir", None):
        words.append(f"hydra.searchpath={json.dumps(folders, ensure_ascii=False)}")
    if name := options.pop("config_name", None):
        words.append(f"recipe={name}")
    return words
