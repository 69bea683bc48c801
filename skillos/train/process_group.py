"""The processes that play the rollouts of a training run."""

from typing import TypeVar

T = TypeVar("T")


class ProcessGroup:
    """Here there is one. The `torch` back end has one for each GPU."""

    main = True

    def mine(self, numbers: range) -> range:
        return numbers

    def gather(self, value: T) -> list[T]:
        return [value]

    def from_main(self, outcome: T | Exception) -> T:
        """The main rank's outcome, on every rank. If it is an error, every rank raises it."""
        agreed = self.gather(outcome)[0]
        if isinstance(agreed, Exception):
            raise agreed
        return agreed

    def wait(self) -> None:
        pass

    def enter_thread(self) -> None:
        """Make a new thread fit to meet the other ranks."""
