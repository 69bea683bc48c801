"""Stop cleanly when a scheduler asks: SIGTERM, or the SIGUSR1 that Slurm sends ahead of it."""

import asyncio
import signal
import threading
from collections.abc import Awaitable
from typing import TypeVar

from skillos.errors import Stopped

T = TypeVar("T")


class StopSignal:
    """A signal cancels the rollouts under way. It never interrupts an update or a save."""

    def __init__(self) -> None:
        self._asked = asyncio.Event()
        if threading.current_thread() is threading.main_thread():  # no other gets signals
            for number in (signal.SIGTERM, signal.SIGUSR1):
                asyncio.get_running_loop().add_signal_handler(number, self._asked.set)

    async def unless_asked(self, work: Awaitable[T]) -> T:
        task, asked = asyncio.ensure_future(work), asyncio.create_task(self._asked.wait())
        try:
            await asyncio.wait([task, asked], return_when=asyncio.FIRST_COMPLETED)
        finally:
            task.cancel()
            asked.cancel()
            await asyncio.wait([task])
        if task.cancelled():
            raise Stopped("a signal asked the run to end")
        return task.result()
