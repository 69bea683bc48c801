import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.train.verl.launcher import LOOPBACK_ONLY, Launcher


@pytest.fixture
def verl():
    try:
        subprocess.run([*LOOPBACK_ONLY, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError) as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no network namespace for Ray: {error}")
    # Not under pytest's folder, where the paths of Ray's sockets would be too long.
    with tempfile.TemporaryDirectory(prefix="ray") as home:
        launcher = Launcher(Path(home))
        yield launcher
        launcher.close()
