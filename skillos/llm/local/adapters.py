"""LoRA adapters to and from their folders. peft only warns of a weight that it cannot place."""

from copy import copy
from pathlib import Path
from typing import Any

from peft import (
    LoraConfig,
    PeftConfig,
    get_peft_model_state_dict,
    load_peft_weights,
    set_peft_model_state_dict,
)
from safetensors.torch import save_file
from transformers import AutoConfig

from skillos.errors import InputError
from skillos.llm.local.loading import check_whole, load, reading

MAMBA_HYBRIDS = ("falcon_h1", "falcon_mamba", "mamba", "mamba2", "nemotron_h")
"""Their fused kernels read `out_proj`'s weight directly, so peft refuses an adapter there."""
DECODER = "base_model.model.model."
TEXT_PART = "language_model."
"""What a model with a vision tower adds to the names of its decoder's weights."""


def on_every_layer(model: Any, rank: int, alpha: float) -> LoraConfig:
    excluded = ["out_proj"] if model.config.model_type in MAMBA_HYBRIDS else None
    return LoraConfig(
        "CAUSAL_LM", r=rank, lora_alpha=alpha, target_modules="all-linear", exclude_modules=excluded
    )


def read_config(folder: str) -> LoraConfig:
    if (Path(folder) / "adapter_config.json").exists():
        with reading(f"the adapter {folder}"):
            config = PeftConfig.from_pretrained(folder)
        if isinstance(config, LoraConfig):
            config.inference_mode, config.base_model_name_or_path = True, None
            return config
    raise InputError(f"{folder} holds no LoRA adapter")


def fill(peft: Any, name: str, folder: str | Path) -> None:
    """Put the weights in `folder` into the adapter `name`: all of them, and all that it needs."""
    wanted = get_peft_model_state_dict(peft, adapter_name=name, save_embedding_layers=False)
    places = {key.replace(TEXT_PART, ""): key for key in wanted}
    with reading(f"the adapter {folder}"):
        stored = load_peft_weights(str(folder), device="cpu")
        weights = {places.get(key.replace(TEXT_PART, ""), key): value for key, value in stored.items()}
        report = set_peft_model_state_dict(peft, weights, name)
    missing = [key for key in report.missing_keys if "lora_" in key and name in key.split(".")]
    check_whole(str(folder), missing, [key for key in report.unexpected_keys if ".visual." not in key])


def save(peft: Any, name: str, folder: Path) -> None:
    """Under the names of the published model, which servers load whole even where we load only its text."""
    weights = get_peft_model_state_dict(peft, adapter_name=name, save_embedding_layers=False)
    published = load(AutoConfig, peft.config.name_or_path)
    if published.model_type != peft.config.model_type and hasattr(published, "vision_config"):
        weights = {key.replace(DECODER, DECODER + TEXT_PART): value for key, value in weights.items()}
    config = copy(peft.peft_config[name])
    config.inference_mode = True
    config.save_pretrained(folder)
    save_file(weights, folder / "adapter_model.safetensors", {"format": "pt"})
