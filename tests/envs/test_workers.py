import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from skillos.envs.workers import Pool
from skillos.errors import Fault
from tests.processes import eventually, running

JOBS = "tests.envs.jobs:do"


@pytest.fixture
def pool():
    pool = Pool(JOBS, size=2, timeout=300)
    yield pool
    pool.close()


def pid_in(file):
    return int(eventually(lambda: file.exists() and file.read_text()))


def test_a_worker_is_reused_across_event_loops_and_is_gone_after_close(pool, capfd):
    first = asyncio.run(pool.call("pid"))
    assert asyncio.run(pool.call("pid")) == first != os.getpid()
    pool.close()
    assert not psutil.pid_exists(first)
    assert asyncio.run(pool.call("pid")) != first
    assert capfd.readouterr() == ("", "")


async def test_a_key_keeps_to_one_worker_and_other_calls_avoid_a_busy_one(pool, tmp_path):
    pids = [{await pool.call("pid", key=str(key)) for _ in range(3)} for key in range(12)]
    assert all(len(one) == 1 for one in pids) and len(set.union(*pids)) == 2
    busy = asyncio.create_task(pool.call("wait", tmp_path / "go"))
    await asyncio.sleep(0)
    free = await pool.call("pid")
    (tmp_path / "go").touch()
    assert await busy != free


async def test_a_hung_worker_is_killed_and_the_call_behind_it_is_answered(tmp_path):
    pool = Pool(JOBS, size=1, timeout=3)
    hung, behind = await asyncio.gather(
        pool.call("hang", tmp_path / "pid"), pool.call("pid"), return_exceptions=True
    )
    assert isinstance(hung, Fault) and "over 3 s" in str(hung)
    assert not psutil.pid_exists(pid_in(tmp_path / "pid")) and running(behind)
    pool.close()


async def test_a_crash_is_a_fault_but_a_kill_from_outside_costs_nothing(pool):
    first = await pool.call("pid")
    with pytest.raises(Fault, match="KeyError: 'broken'"):
        await pool.call("raise")
    assert await pool.call("pid") == first
    os.kill(first, signal.SIGKILL)
    assert await pool.call("pid") != first
    with pytest.raises(Fault, match="died twice"):
        await pool.call("exit")
    assert running(await pool.call("pid"))


async def test_a_cancelled_call_does_not_hand_its_answer_to_the_next(pool, tmp_path):
    await pool.call("pid", key="one")
    abandoned = asyncio.create_task(pool.call("wait", tmp_path / "go", key="one"))
    await asyncio.sleep(0.1)
    abandoned.cancel()
    (tmp_path / "go").touch()
    with pytest.raises(Fault, match="broken"):
        await pool.call("raise", key="one")


async def test_close_ends_a_call_that_hangs(pool, tmp_path):
    call = asyncio.create_task(pool.call("hang", tmp_path / "pid"))
    pid = await asyncio.to_thread(pid_in, tmp_path / "pid")
    pool.close()
    assert not psutil.pid_exists(pid)
    with pytest.raises(Fault, match="closed"):
        await call


async def test_a_missing_package_reaches_the_caller_by_name():
    pool = Pool("not_installed:do", size=1, timeout=300)
    for _ in range(2):
        with pytest.raises(ModuleNotFoundError) as error:
            await pool.call()
        assert error.value.name == "not_installed"
    pool.close()


PARENT = f"""
import asyncio, signal, sys
from skillos.envs.workers import Pool
signal.signal(signal.SIGINT, signal.default_int_handler)
asyncio.run(Pool({JOBS!r}, 1, 600).call("hang", sys.argv[1]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs the parent-death signal")
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_a_stuck_worker_never_outlives_its_parent(how, tmp_path):
    command = [sys.executable, "-c", PARENT, tmp_path / "pid"]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stderr=subprocess.DEVNULL) as parent:
        try:
            worker = pid_in(tmp_path / "pid")
            parent.send_signal(how)
            parent.wait(120)
        finally:
            parent.kill()
    assert eventually(lambda: not running(worker))
