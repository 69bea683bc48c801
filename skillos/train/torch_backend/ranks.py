"""The processes of a torchrun job, or the single process that stands for them."""

from collections.abc import Sequence
from datetime import timedelta
from typing import TypeVar

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from accelerate.utils import gather_object

from skillos.llm.local.network import pick_device
from skillos.train.process_group import ProcessGroup

T = TypeVar("T")

TIMEOUT = timedelta(hours=48)
"""A rank whose rollouts end early waits for the others, and rollouts can take hours."""


class Ranks(ProcessGroup):
    def __init__(self, device: str) -> None:
        cpu = pick_device(device).type == "cpu"
        group = InitProcessGroupKwargs(timeout=TIMEOUT)
        self._accelerator = Accelerator(cpu=cpu, kwargs_handlers=[group])
        self.main: bool = self._accelerator.is_main_process

    def mine(self, numbers: range) -> range:
        return numbers[self._accelerator.process_index :: self._accelerator.num_processes]

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        return gather_object([value])

    def add_up(self, tensors: Sequence[torch.Tensor]) -> None:
        """Replace each tensor by its sum over the ranks."""
        if self._accelerator.num_processes > 1:
            for tensor in tensors:
                tensor.copy_(self._accelerator.reduce(tensor, "sum"))

    def wait(self) -> None:
        self._accelerator.wait_for_everyone()

    def enter_thread(self) -> None:
        """Each thread has a current GPU of its own, which would be the first on every rank."""
        if self._accelerator.device.type == "cuda":
            torch.cuda.set_device(self._accelerator.local_process_index)

    def close(self) -> None:
        self._accelerator.end_training()
