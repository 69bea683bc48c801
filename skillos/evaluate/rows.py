"""The rows of a run's result table, as its config names them."""

from pathlib import Path

from skillos.config import Config
from skillos.errors import InputError, unknown
from skillos.evaluate.results import NO_MEMORY


def labels(config: Config) -> list[str]:
    """Those that are played, in the order of the tables. The row with no memory is never left out."""
    named = [*libraries(config), *config.methods, *map(curator_label, config.eval.curators)]
    return list(dict.fromkeys([NO_MEMORY, *named]))


def curator_label(label: str) -> str:
    return f"skillos:{label}"


def libraries(config: Config) -> dict[str, Path]:
    """The rows that recall from a fixed folder: `eval.libraries`, and what a curator starts from."""
    found = {f"fixed:{label}": folder for label, folder in config.eval.libraries.items()}
    if (start := starting_library(config)) and not ("fixed" in config.methods and _is_fixed(config, start)):
        return {_start_label(config, start): start, **found}
    return found


def starting_library(config: Config) -> Path | None:
    given = config.method.get("skillos", {}).get("library")
    return Path(given) if given else config.train.library


def control(config: Config) -> str:
    """A curator that was given a library has to beat that library."""
    start = starting_library(config)
    return config.eval.control or (_start_label(config, start) if start else NO_MEMORY)


def pools(config: Config) -> dict[str, list[str]]:
    return {label: list(map(curator_label, members)) for label, members in config.eval.pooled.items()}


def check_rows(config: Config, played: list[str]) -> None:
    if control(config) not in played:
        raise unknown("eval.control", control(config), played)
    for label, members in config.eval.pooled.items():
        if label in played or len(set(members)) < 2:
            raise InputError(f"eval.pooled.{label} needs a label of its own, and two curators or more")
        for member in set(members) - config.eval.curators.keys():
            raise unknown(f"curator in eval.pooled.{label}", member, config.eval.curators)


def _start_label(config: Config, start: Path) -> str:
    return "fixed:start" if "fixed" in config.methods and not _is_fixed(config, start) else "fixed"


def _is_fixed(config: Config, folder: Path) -> bool:
    return Path(config.method.get("fixed", {}).get("library", "")) == folder
