"""The ways a run can go wrong. A model's mistake is not among them: that is data."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The user's command, config or file is at fault. The message names the cause."""


class Fault(Exception):
    """The machinery failed (a time-out, an outage, a crash), so there is no result to score."""


class Stopped(Exception):
    """The run ended early with its finished work saved. The same command resumes it."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a mistyped name, with the near match or else the choices."""
    choices = sorted(known)
    if near := get_close_matches(name, choices, n=1):
        return InputError(f"unknown {kind} '{name}'; did you mean '{near[0]}'?")
    return InputError(f"unknown {kind} '{name}'; choose from: {', '.join(choices) or '(none)'}")
