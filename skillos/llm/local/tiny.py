"""`model: tiny`, a random Qwen3 over bytes. It takes every path that a real model takes, with no download."""

from pathlib import Path

import torch
from filelock import FileLock
from huggingface_hub import cached_assets_path
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM

CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def locate(model: str) -> str:
    """What to pass to `from_pretrained` for a role's `model`."""
    if model != "tiny":
        return model
    folder = cached_assets_path("skillos") / "tiny-1"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
            tokenizer = Tokenizer(models.BPE({byte: i for i, byte in enumerate(alphabet)}, []))
            tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
            tokenizer.decoder = decoders.ByteLevel()
            write_random_model(folder.with_suffix(".partial"), tokenizer).rename(folder)
    return str(folder)


def write_random_model(folder: Path, tokenizer: Tokenizer, seed: int = 0) -> Path:
    wrapped = PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        eos_token="<|im_end|>",
        pad_token="<|im_start|>",
        chat_template=CHAT_TEMPLATE,
    )
    config = Qwen3Config(
        vocab_size=len(wrapped),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=1,
        head_dim=16,
        initializer_range=0.1,
        eos_token_id=wrapped.eos_token_id,
        pad_token_id=wrapped.pad_token_id,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        Qwen3ForCausalLM(config).save_pretrained(folder)
    wrapped.save_pretrained(folder)
    return folder
