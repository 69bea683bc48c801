"""Download a run's models, which a compute node may not be able to do, and should not do with GPUs held."""

import re
from pathlib import Path

from huggingface_hub import snapshot_download

from skillos import needs
from skillos.config import Config
from skillos.core.progress import console
from skillos.errors import InputError
from skillos.launch import servers

FILES = ["*.json", "*.safetensors", "*.txt", "*.jinja", "*.model"]


def wanted(config: Config, training: bool) -> list[str]:
    """The hub's models that this machine would load, in the run or in a server that `launch` starts."""
    started = servers.wanted(config, training)
    on_cpu = {served.model for served in started if not served.gpus}  # their weights are in a GGUF file
    loaded = []
    for name in needs.needed_roles(config, training):
        role = config.role(name)
        is_here = (name == "curator" and training) or not (role.base_url or role.model in on_cpu)
        if is_here and role.model and not role.custom:
            loaded.append(role.model)
    loaded += [served.model for served in started if served.gpus]
    names = dict.fromkeys(servers.weights(model)[0] for model in loaded)
    return [name for name in names if re.fullmatch(r"[\w-][\w.-]*/[\w.-]+", name) and not Path(name).exists()]


def fetch(config: Config, training: bool) -> None:
    for name in wanted(config, training):
        console.print(f"fetching {name}")
        try:  # with no network, it answers from the cache
            snapshot_download(name, allow_patterns=FILES, ignore_patterns="*/*")
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot fetch {name}: {str(error).splitlines()[0]} Run `skillos data models` with the same"
                " settings where the hub can be reached, and share its HF_HOME"
            ) from None
