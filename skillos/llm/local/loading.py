"""The one way in for a model's files. transformers only warns of a weight that it cannot find."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoModelForCausalLM
from transformers.utils import logging as transformers_logging

from skillos.errors import InputError
from skillos.llm.local.tiny import locate

transformers_logging.disable_progress_bar()


def load(kind: Any, name: str, **options: Any) -> Any:
    """`kind.from_pretrained`, which runs none of the model's own code."""
    with reading(f"the model {name}"):
        return kind.from_pretrained(locate(name), trust_remote_code=False, **options)


def load_weights(name: str, dtype: torch.dtype = torch.float32, **options: Any) -> Any:
    """A language model in which every weight comes from its files."""
    model, report = load(
        AutoModelForCausalLM,
        name,
        dtype=dtype,
        output_loading_info=True,
        ignore_mismatched_sizes=True,  # so that the report names them
        **options,
    )
    # A file may hold a part that we never run, such as a vision tower, but not half of a layer that we do.
    linear = {path for path, module in model.named_modules() if isinstance(module, torch.nn.Linear)}
    unused = [key for key in report["unexpected_keys"] if key.rpartition(".")[0] in linear]
    misshapen = [key for key, *_ in report["mismatched_keys"]]
    check_whole(name, [*report["missing_keys"], *misshapen], unused)
    return model.eval()


def check_whole(name: str, missing: Collection[str], unused: Collection[str]) -> None:
    if missing:
        raise InputError(f"{name} lacks {len(missing)} of its weights, such as {min(missing)}")
    if unused:
        raise InputError(f"{name} holds {len(unused)} weights that fit no layer, such as {min(unused)}")


@contextmanager
def reading(what: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
        raise InputError(f"cannot load {what}: {first_line(error)}") from None


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
