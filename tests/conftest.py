import os
import tarfile
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Tests run side by side, and torch's threads are far slower than one when they must share cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", DO_NOT_TRACK="1", WANDB_MODE="offline")


@pytest.fixture(scope="session")
def real_data(tmp_path_factory):
    """`real_data("skills")` is that archive of `$SKILLOS_TEST_DATA`, unpacked."""
    root = tmp_path_factory.mktemp("real-data")

    def unpacked(name):
        archive = Path(os.environ.get("SKILLOS_TEST_DATA", "")) / f"{name}.tar.xz"
        if not archive.exists():
            required = os.environ.get("CI") and "SKILLOS_TEST_DATA" in os.environ
            (pytest.fail if required else pytest.skip)(f"SKILLOS_TEST_DATA does not hold {archive.name}")
        if not (root / name).exists():
            with tarfile.open(archive) as tar:
                tar.extractall(root, filter="data")
        return root / name

    return unpacked
