import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import yaml

ROOT = Path(__file__).parents[3]

# Ray listens on every interface, and asks cloud metadata addresses even with its statistics off.
LOOPBACK_ONLY = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "WANDB_MODE": "disabled",
    "HF_HUB_OFFLINE": "1",
    "GLOO_SOCKET_IFNAME": "lo",
}
ON_A_CPU = {
    "VERL_USE_EXTERNAL_MODULES": "tests.train.verl.cpu_platform",
    "VERL_ENGINE_DEVICE": "cuda",
    "TORCHDYNAMO_DISABLE": "1",
    "TQ_NUM_THREADS": "1",
    "PYTHONPATH": str(ROOT),
    "PYTHONUNBUFFERED": "1",
}
STAND_IN = [
    "actor_rollout_ref.rollout.name=stand_in",
    "transfer_queue.backend.SimpleStorage.num_data_storage_units=1",
]


class Launcher:
    """Runs `skillos train backend=verl` on a CPU, in a network namespace with nothing but loopback."""

    def __init__(self, home):
        self.home, self.log, self.started = home, home / "log", []
        (home / "ray_bootstrap_config.yaml").write_text("{}")

    def start(self, settings, ranks, python=sys.executable, engine=STAND_IN, **variables):
        ray = {
            "num_gpus": ranks,
            "num_cpus": 16,
            "_temp_dir": self.home,
            "object_store_memory": 100_000_000,
            "_system_config.prestart_worker_first_driver": False,
            "_system_config.enable_worker_prestart": False,
        }
        overrides = [*engine, *(f"++ray_kwargs.ray_init.{key}={value}" for key, value in ray.items())]
        overrides += [f"actor_rollout_ref.rollout.tensor_model_parallel_size={ranks}"]  # one engine for all
        verl = {"backend": "verl", "verl": {"gpus_per_node": ranks, "overrides": overrides}}
        (self.home / "recipe.yaml").write_text(yaml.safe_dump({**settings, **verl}))
        # Each of Ray's processes imports torch anew, which takes far longer without bytecode.
        inherited = {
            k: v for k, v in os.environ.items() if k not in ("RAY_ADDRESS", "PYTHONDONTWRITEBYTECODE")
        }
        with self.log.open("w") as log:
            process = subprocess.Popen(
                [*LOOPBACK_ONLY, python, "-m", "skillos", "train", "recipe=recipe.yaml"],
                env={**inherited, **QUIET, **ON_A_CPU, "HOME": str(self.home), **variables},
                cwd=self.home,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.started.append(process)
        return process

    def expect(self, process, status):
        assert process.wait() == status, self.log.read_text()[-8000:]
        return self.log.read_text()

    def close(self):
        for process in self.started:
            if process.poll() is None:
                for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                    with suppress(psutil.NoSuchProcess):
                        member.send_signal(signal.SIGKILL)
                process.wait()
