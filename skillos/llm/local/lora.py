"""peft's LoRA layer, with a short cut for the plain adapter that we train."""

from typing import Any

from peft.tuners.lora import Linear
from torch import Tensor

TRAINED = "default"


class InPlaceLora(Linear):
    """Adds the adapter's product into the layer's output. peft makes three more tensors of that size."""

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if self.disable_adapters or self.merged or self.active_adapters != [TRAINED]:
            return super().forward(x, *args, **kwargs)
        rows = x.flatten(0, -2)
        output, up = self.base_layer(rows), self.lora_B[TRAINED].weight
        output.addmm_(self.lora_A[TRAINED](rows), up.T.to(output.dtype), alpha=self.scaling[TRAINED])
        return output.unflatten(0, x.shape[:-1])


def add_in_place(model: Any) -> None:
    for module in model.modules():
        if type(module) is Linear:
            module.__class__ = InPlaceLora
