"""Follow skills through their renames."""

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Lineage(Generic[T]):
    """One value for each skill, whatever it is called. A name used again after a deletion gets another."""

    def __init__(self, new: Callable[[], T]) -> None:
        self.every: list[T] = []
        self._new = new
        self._named: dict[str, T] = {}

    def __getitem__(self, name: str) -> T:
        if name not in self._named:
            self._named[name] = self._new()
            self.every.append(self._named[name])
        return self._named[name]

    def edit(self, before: str | None, after: str | None) -> T:
        """The value of the skill that an insert, an update or a deletion is about."""
        name = before or after or ""
        value = self[name]
        del self._named[name]
        if after:
            self._named[after] = value
        return value
