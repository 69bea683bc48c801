"""For tests that start processes and wait on them."""

import socket
import sys
import time

import psutil


def eventually(condition):
    deadline = time.monotonic() + 600
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def assert_nothing_is_left(machine):
    eventually(lambda: not any(running(call["pid"]) for call in machine.log))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def two_ranks(*options):
    """The `skillos` command under torchrun, on loopback."""
    where = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    return [sys.executable, "-m", "torch.distributed.run", *where, *options, "-m", "skillos"]
