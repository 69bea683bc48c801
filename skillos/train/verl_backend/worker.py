"""verl's worker on each GPU, which can also write and read a `curator/` folder.

verl's own merger would leave the untrained base as a LoRA run's `model.safetensors`.
"""

from pathlib import Path
from typing import Any

import torch
from peft import PeftModel, load_peft_weights
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_model_state_dict,
    set_model_state_dict,
)
from verl.single_controller.base.decorator import Dispatch, register
from verl.workers.engine_workers import ActorRolloutRefWorker

from skillos.llm.local.loading import load_weights
from skillos.train.torch_backend.policy import remove_dropout


class CuratorWorker(ActorRolloutRefWorker):
    @register(dispatch_mode=Dispatch.ONE_TO_ALL)
    def init_model(self) -> None:
        torch.manual_seed(self.config.actor.fsdp_config.seed)  # verl leaves a new adapter unseeded
        super().init_model()
        remove_dropout(self._model)

    @register(dispatch_mode=Dispatch.ONE_TO_ALL)
    def save_curator(self, folder: str) -> None:
        options = StateDictOptions(full_state_dict=True, cpu_offload=True, ignore_frozen_params=True)
        with self.actor.engine.eval_mode():
            weights = get_model_state_dict(self._model, options=options)
        if self.rank != 0:
            return
        if isinstance(self._model, PeftModel):
            self._model.save_pretrained(folder, state_dict=weights, save_embedding_layers=False)
            Path(folder, "README.md").unlink(missing_ok=True)  # PEFT's blank model card
        else:
            for tied in self._model.all_tied_weights_keys:  # gathering made copies of them
                del weights[tied]
            self._model.save_pretrained(folder, state_dict=weights)
            self.actor.model_config.tokenizer.save_pretrained(folder)

    @register(dispatch_mode=Dispatch.ONE_TO_ALL)
    def load_curator(self, folder: str) -> None:
        lora = isinstance(self._model, PeftModel)
        weights = (_adapter if lora else _whole)(folder) if self.rank == 0 else {}
        options = StateDictOptions(full_state_dict=True, broadcast_from_rank0=True, strict=not lora)
        with self.actor.engine.eval_mode():
            set_model_state_dict(self._model, weights, options=options)

    @register(dispatch_mode=Dispatch.ONE_TO_ALL)
    def set_learning_rate(self, rate: float) -> None:
        """For the next update. verl's own scheduler stays constant, so that both back ends follow ours."""
        for group in self.actor.engine.optimizer.param_groups:
            group["lr"] = rate

    @property
    def _model(self) -> Any:
        return self.actor.engine.module


def _adapter(folder: str) -> dict[str, Any]:
    """PEFT leaves the adapter's name out of the keys that it stores."""
    stored = load_peft_weights(folder, device="cpu")
    return {key.removesuffix("weight") + "default.weight": value for key, value in stored.items()}


def _whole(folder: str) -> dict[str, Any]:
    return load_weights(folder).state_dict()
