"""vLLM's CPU worker, made to behave as a GPU's does where verl depends on it."""

import torch
from vllm.model_executor.layers import utils
from vllm.v1.worker.cpu_worker import CPUWorker


class Worker(CPUWorker):
    def sleep(self, level=1):
        """A deep sleep loses the weights, so that a missed transfer cannot go unseen."""
        for parameter in self.model_runner.model.parameters() if level == 2 else ():
            parameter.data.fill_(torch.nan)

    def wake_up(self, tags=None):
        pass


def _keep_weight(layer, remove_weight):
    """The CPU build would repack it for oneDNN, after which no new weight could be loaded."""
    layer.cpu_linear = torch.nn.functional.linear


utils.dispatch_cpu_unquantized_gemm = _keep_weight
