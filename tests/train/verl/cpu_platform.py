"""A plugin that lets verl's real trainer run on a CPU. verl imports it in each of its processes."""

from contextlib import nullcontext
from importlib import import_module

import torch
from verl.plugin.platform import set_platform
from verl.plugin.platform.platform_cuda import PlatformCUDA


class Device:
    """What verl asks of `torch.cuda`. Whatever is not here does nothing, or is a size of 0."""

    set_rng_state = staticmethod(torch.set_rng_state)

    def current_device(self):
        return "cpu"

    def get_device_name(self):
        return "CPU"

    def mem_get_info(self):
        return 1, 1

    def __getattr__(self, name):
        return lambda *args, **options: 0


class Cpu(PlatformCUDA):
    """It keeps CUDA's Ray resource, since Ray's count of GPUs is only a number."""

    device_name = "cpu"

    @property
    def device_module(self):
        return Device()

    def current_device(self):
        return "cpu"

    def communication_backend_name(self):
        return "gloo"

    def is_ipc_supported(self):
        return False  # so that weights go to vLLM through shared memory

    def nvtx_range(self, message):
        return nullcontext()

    def set_allocator_settings(self, settings):
        pass


set_platform(Cpu())

# These read the platform as they are imported.
distributed, fsdp, adapters, replicas = (
    import_module(f"verl.{name}")
    for name in ("utils.distributed", "utils.fsdp_utils", "workers.rollout.base", "workers.rollout.replica")
)
distributed.get_device_name = lambda: "cuda"  # only to name the backends: torch refuses "cpu" twice
fsdp.CPUOffloadPolicy = lambda pin_memory: None  # memory cannot be pinned without an accelerator

ENGINE = "tests.train.verl.engine"
adapters._ROLLOUT_REGISTRY["stand_in", "async"] = f"{ENGINE}.Adapter"
replicas.RolloutReplicaRegistry.register("stand_in", lambda: import_module(ENGINE).Replica)
