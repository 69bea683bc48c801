"""What the tests of the pool ask its workers to do."""

import os
import time
from pathlib import Path


def do(job, argument=None):
    if job == "hang":
        Path(argument).write_text(str(os.getpid()))
        sum(range(10**18))  # in C, holding the interpreter's lock, so no thread or handler can end it
    if job == "wait":
        while not Path(argument).exists():
            time.sleep(0.01)
    if job == "exit":
        os._exit(7)
    if job == "raise":
        raise KeyError("broken")
    print("noise")
    return os.getpid()
