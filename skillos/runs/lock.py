"""One writer at a time, also where the file system has no `flock`, as on some clusters."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, SoftFileLease, Timeout

from skillos.errors import InputError

LEASE_SECONDS = 60.0


@contextmanager
def held(file: Path, wait: bool = False) -> Iterator[None]:
    """Be the only process that holds `file`. If another does, `wait` for it or refuse."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            _acquire(stack, file, wait)
        except Timeout:
            raise InputError(f"another process is writing to {file.parent}") from None
        yield


def _acquire(stack: ExitStack, file: Path, wait: bool) -> None:
    try:
        stack.enter_context(FileLock(file, timeout=-1 if wait else 0, fallback_to_soft=False))
    except Timeout:
        raise
    except OSError:
        # Nothing frees a mere file when its holder is killed on another node. So the holder keeps touching
        # it, and whoever sees it untouched for a whole lease takes it over.
        patience = -1 if wait else 1.5 * LEASE_SECONDS
        stack.enter_context(SoftFileLease(f"{file}.lease", lease_duration=LEASE_SECONDS, timeout=patience))
