"""What the terminal shows while a run goes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from skillos.errors import printable


class PlainConsole(Console):
    def print(self, *parts: Any, **options: Any) -> None:
        super().print(*(printable(part) if isinstance(part, str) else part for part in parts), **options)


console = PlainConsole(markup=False, emoji=False, highlight=False, soft_wrap=True)
"""Prints text as it is: brackets in a task or a skill are not markup."""

_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    MofNCompleteColumn(),
    TimeRemainingColumn(),
    TextColumn("left"),
    console=console,
    transient=True,
    speed_estimate_period=24 * 3600,  # one training step can take hours
    disable=not console.is_terminal,
)


@contextmanager
def progress(title: str, total: int | None, done: int = 0) -> Iterator[Callable[..., None]]:
    """A bar with the time remaining. Call what it yields for each unit done, or with a number of units."""
    bar = _bars.add_task(title, total=total, completed=done)
    _bars.start()
    try:
        yield lambda units=1: _bars.advance(bar, units)
    finally:
        _bars.remove_task(bar)
        if not _bars.tasks and not _bars.disable:
            _bars.stop()
