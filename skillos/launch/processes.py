"""One command and the servers that it needs, as processes that end together."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Self

import psutil

from skillos.errors import Fault, Stopped

SIGNALS = (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
POLL_SECONDS = 0.2
GRACE_SECONDS = 30
TORCHRUN = "torch.distributed.run"
WATCHDOG = 'read _; kill -s TERM -- "-$0" && sleep "$1" && kill -s KILL -- "-$0"'
"""Ends a process group when its input closes, which happens even if we get SIGKILL and cannot clean up."""


class Signalled(Stopped):
    def __init__(self, number: int) -> None:
        super().__init__(f"got {signal.Signals(number).name}")
        self.number = number


class Processes:
    """A signal, or a server's death, makes the command save and stop before the servers do."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.env = {**os.environ, **env}
        self._started: list[subprocess.Popen[bytes]] = []
        self._watchdogs: list[subprocess.Popen[bytes]] = []
        self._servers: dict[subprocess.Popen[bytes], Path] = {}
        self._signals: list[int] = []

    def serve(self, command: Sequence[str], log: Path) -> None:
        self._servers[self._start(command, log)] = log

    def wait_until(self, ready: Callable[[], bool], what: str, deadline: float) -> None:
        while not ready():
            if trouble := self._trouble():
                raise trouble
            if time.monotonic() > deadline:
                raise Fault(f"{what} did not start within launch.timeout")
            time.sleep(POLL_SECONDS)

    def run(self, command: Sequence[str], log: Path | None) -> int:
        """The command's exit status. Without `log` it writes to our own output."""
        process = self._start(command, log)
        while process.poll() is None and not self._trouble():
            time.sleep(POLL_SECONDS)
        trouble = self._trouble()
        if process.poll() is None:
            _ask_to_save(process, ranks=TORCHRUN in command)
        while process.poll() is None and self._signals.count(signal.SIGINT) < 2:
            time.sleep(POLL_SECONDS)
        if trouble and process.poll() != 0:
            raise trouble
        return process.returncode

    def __enter__(self) -> Self:
        self._handlers = {
            number: signal.signal(number, lambda number, _: self._signals.append(number))
            for number in SIGNALS
            if signal.getsignal(number) != signal.SIG_IGN  # as under nohup
        }
        return self

    def __exit__(self, *_: object) -> None:
        self._signal_all(signal.SIGTERM)
        deadline = time.monotonic() + GRACE_SECONDS
        for process in self._started:
            with suppress(subprocess.TimeoutExpired):
                process.wait(deadline - time.monotonic())
        self._signal_all(signal.SIGKILL)  # a server's workers may outlive it, holding their GPUs
        for watchdog in self._watchdogs:
            watchdog.kill()
        for process in self._started + self._watchdogs:
            process.communicate()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _start(self, command: Sequence[str], log: Path | None) -> subprocess.Popen[bytes]:
        if log:
            log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") if log else nullcontext() as out:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
                env=self.env,
                start_new_session=True,
            )
        self._started.append(process)
        self._watchdogs.append(_watch(process))
        return process

    def _trouble(self) -> Exception | None:
        if self._signals:
            return Signalled(self._signals[0])
        for process, log in self._servers.items():
            if process.poll() is not None:
                return Fault(f"a server ended with status {process.returncode}; {log} ends: {last_line(log)}")
        return None

    def _signal_all(self, number: int) -> None:
        for process in self._started:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, number)


def last_line(log: Path) -> str:
    return log.read_text(errors="replace").strip().rpartition("\n")[2][-300:]


def _watch(process: subprocess.Popen[bytes]) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["/bin/sh", "-c", WATCHDOG, str(process.pid), str(GRACE_SECONDS)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _ask_to_save(process: subprocess.Popen[bytes], ranks: bool) -> None:
    """torchrun is passed by, since it would kill its ranks 30 seconds later, saved or not."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        for each in (ranks and parent.children()) or [parent]:
            each.terminate()
