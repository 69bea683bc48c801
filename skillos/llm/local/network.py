"""One set of weights in this process, with any LoRA adapters on top of it."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging as transformers_logging

from skillos.config.roles import Source
from skillos.errors import InputError
from skillos.llm.local.attention import GROUPED_SDPA
from skillos.llm.local.tiny import locate

transformers_logging.disable_progress_bar()


class Network:
    def __init__(self, settings: Source, full_precision: bool = False) -> None:
        """`full_precision` keeps the weights in float32, as an optimiser needs, whatever the arithmetic."""
        self.name = settings.model or ""
        self.device = pick_device(settings.device)
        self.dtype = pick_dtype(settings.dtype, self.device)
        self.storage = torch.float32 if full_precision else self.dtype
        self.peft: Any = None
        self._adapters: dict[str, str] = {}

    @cached_property
    def tokenizer(self) -> Any:
        return self._load(AutoTokenizer)

    @cached_property
    def config(self) -> Any:
        return self._load(AutoConfig).get_text_config()

    @cached_property
    def model(self) -> Any:
        model = self._load(AutoModelForCausalLM, dtype=self.storage, device_map=self.device)
        if model.config._attn_implementation == "sdpa":
            model.set_attn_implementation(GROUPED_SDPA)
        return model.eval()

    @cached_property
    def stop_tokens(self) -> frozenset[int]:
        listed = self.model.generation_config.eos_token_id
        return frozenset([*(listed if isinstance(listed, list) else [listed]), self.tokenizer.eos_token_id])

    def add_adapter(self, key: str, lora: Any) -> None:
        """A new adapter to train, from a `peft.LoraConfig` with no dropout or variant."""
        from peft import get_peft_model

        from skillos.llm.local.lora import TRAINED, add_in_place

        self.peft = get_peft_model(self.model, lora, TRAINED)
        self._adapters[key] = TRAINED
        add_in_place(self.model)
        self._settle()

    @contextmanager
    def using(self, adapter: str | None) -> Iterator[Any]:
        """The model under one adapter (its key or folder), or under none."""
        if adapter and adapter not in self._adapters:
            self._load_adapter(adapter)
        if adapter and self.peft.active_adapter != self._adapters[adapter]:
            self.peft.set_adapter(self._adapters[adapter])
        bare = self.peft.disable_adapter() if self.peft and not adapter else nullcontext()
        with bare, torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            yield self.model

    def _load_adapter(self, folder: str) -> None:
        from peft import PeftModel

        if not (Path(folder) / "adapter_config.json").exists():
            raise InputError(f"{folder} holds no LoRA adapter")
        name = f"adapter{len(self._adapters)}"
        if self.peft:
            self.peft.load_adapter(folder, name)
        else:
            self.peft = PeftModel.from_pretrained(self.model, folder, name)
        self._adapters[folder] = name
        self._settle()

    def _settle(self) -> None:
        self.model.eval()
        for module in self.model.modules():
            if hasattr(module, "cast_input_dtype_enabled"):
                module.cast_input_dtype_enabled = False  # autocast would only cast each input back again

    def _load(self, kind: Any, **options: Any) -> Any:
        try:
            return kind.from_pretrained(locate(self.name), trust_remote_code=False, **options)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot load the model {self.name}: {str(error).splitlines()[0]}") from None


def pick_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise InputError(f"device={name}, but torch finds no GPU")
    try:
        # By number, since the batches run in a thread that would otherwise take GPU 0.
        return torch.device(name, torch.cuda.current_device()) if name == "cuda" else torch.device(name)
    except RuntimeError:
        raise InputError(f"device={name}: expected auto, cpu, cuda or cuda:N") from None


def pick_dtype(name: str, device: torch.device) -> torch.dtype:
    if name != "auto":
        return getattr(torch, name)
    if device.type == "cuda":
        fast = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        fast = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if fast else torch.float32
