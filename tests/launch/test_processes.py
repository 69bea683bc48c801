import signal
import subprocess
import sys

from tests.processes import eventually, running

KILLED = """
from pathlib import Path
from skillos.launch import processes

processes.GRACE_SECONDS = 2
with processes.Processes({}) as started:
    started.serve(["sh", "-c", "trap '' TERM; sleep 900 & echo $$ $! >server; wait"], Path("log"))
    started.wait_until(Path("server").exists, "the server", float("inf"))
    saving = "trap 'touch saved; exit' TERM; echo $$ >run; sleep 1; kill -s KILL $PPID; sleep 900 & wait"
    started.run(["sh", "-c", saving], Path("log"))
"""


def test_after_sigkill_the_run_saves_and_even_a_stubborn_server_ends(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED], cwd=tmp_path).returncode == -signal.SIGKILL
    pids = [int(pid) for name in ("server", "run") for pid in (tmp_path / name).read_text().split()]
    eventually(lambda: not any(map(running, pids)))
    assert len(pids) == 3 and (tmp_path / "saved").exists()
