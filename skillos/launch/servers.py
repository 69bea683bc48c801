"""The model servers that a run needs, and the command that starts each."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from skillos import needs
from skillos.config import Config, role_key
from skillos.config.launch import ServerSettings
from skillos.config.roles import Role
from skillos.core.files import read_text
from skillos.curators import curator_folder, read_card
from skillos.errors import InputError
from skillos.evaluate.plan import varied
from skillos.launch.shape import Shape

ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "VLLM_USE_FLASHINFER_SAMPLER": "0",  # it needs nvcc to warm up, and seeded requests never use it
}
_QWEN3 = ["--reasoning-parser", "deepseek_v3", "--enable-auto-tool-choice", "--tool-call-parser", "hermes"]
PARSERS = {"qwen3": _QWEN3, "qwen3_moe": _QWEN3}
"""By `model_type`. Without a reasoning parser, vLLM holds a model's thinking to the answer's schema. Its
`qwen3` parser ends the thinking at the first tool call, so a call that is only considered would run."""
LIBRARY_CONTEXT = 65_536
"""The context of an evaluation's executor, where its model allows. ASSAY shows it a whole library."""
LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
"""The values of `--max-lora-rank` that vLLM takes."""
CPU_TOKENS = 16_384
"""llama.cpp runs as many requests at once as fit in this many tokens."""
SHARED_MEMORY = 0.45
"""The share of a GPU's memory that a server takes when the trainer uses it too."""


@dataclass(frozen=True)
class ServedModel:
    """One model, and how its replicas are started: by vLLM, on GPUs."""

    role: str
    model: str
    settings: ServerSettings
    tokens: int
    """The longest prompt and reply that it may be asked for."""
    label: str | None = None
    """Set if it is one of `eval.curators` or `eval.executors`."""
    trained_rank: int | None = None
    """The rank of the adapter in training, if this server samples it."""

    @property
    def name(self) -> str:
        return f"{self.role} {self.label}" if self.label else self.role

    @property
    def gpus(self) -> int:
        """Per replica."""
        return self.settings.gpus

    def program(self, config: Config) -> str:
        return config.launch.vllm

    @cached_property
    def shape(self) -> Shape | None:
        return Shape.of(weights(self.model)[0])

    @property
    def context(self) -> int:
        """vLLM refuses more than the model was trained for. The client shortens a reply's limit to fit."""
        return min(self.tokens, self.shape.positions or self.tokens) if self.shape else self.tokens

    def command(self, config: Config, host: str, port: int) -> list[str]:
        model, adapter = weights(self.model)
        command = [self.program(config), "serve", model, "--host", host, "--port", str(port)]
        command += ["--tensor-parallel-size", str(self.settings.gpus), "--max-model-len", str(self.context)]
        command += ["--enable-prefix-caching", "--generation-config", "vllm"]
        command += PARSERS.get(self.shape.kind, []) if self.shape else []
        if self.settings.shared:
            command += ["--gpu-memory-utilization", str(SHARED_MEMORY)]
        if adapter:  # served unmerged: merging in bfloat16 would round a small update away
            command += _lora(json.loads(read_text(adapter / "adapter_config.json"))["r"])
            command += ["--lora-modules", json.dumps({"name": self.model, "path": str(adapter.resolve())})]
        elif model != self.model:
            command += ["--served-model-name", self.model]
        if self.trained_rank:
            command = ["env", "VLLM_ALLOW_RUNTIME_LORA_UPDATING=1", *command, *_lora(self.trained_rank)]
        return [*command, *self.settings.args]


@dataclass(frozen=True)
class ServedOnCpu(ServedModel):
    """A frozen model's GGUF file, which llama.cpp serves under the model's name."""

    def __post_init__(self) -> None:
        key = f"launch.servers.{self.role}.gguf"
        if self.trained_rank:
            raise InputError(f"{key} is a frozen model, and cannot serve one in training")
        if not (self.settings.gguf and self.settings.gguf.is_file()):
            raise InputError(f"{key}={self.settings.gguf}: there is no such file")

    @property
    def gpus(self) -> int:
        return 0

    def program(self, config: Config) -> str:
        return "llama-server"

    def command(self, config: Config, host: str, port: int) -> list[str]:
        command = [self.program(config), "--model", str(self.settings.gguf), "--alias", self.model]
        command += ["--host", host, "--port", str(port), "--jinja"]
        # Left to itself it runs four requests in the room of one, and fails them all when that is full.
        slots = max(1, CPU_TOKENS // self.context)
        command += ["--parallel", str(slots), "--ctx-size", str(slots * self.context)]
        return [*command, *self.settings.args]


def wanted(config: Config, training: bool) -> list[ServedModel]:
    """Those to start. A role that the run does not use, or that points at another machine, gets none."""
    found = []
    for role, settings in config.launch.servers.items():
        section = config.section(role)
        if settings.replicas and not section.model:
            raise InputError(f"launch.servers.{role} needs {role_key(role)}.model")
        if settings.replicas and _users(config, role, training) and _is_local(section.base_url):
            found.append(_served(config, role, training))
            found += [] if training else _further(config, role)
    return found


def weights(model: str) -> tuple[str, Path | None]:
    """What vLLM loads for a model, a run, a checkpoint or an export, and the adapter to put on it."""
    if not (folder := curator_folder(model)):
        return model, None
    if (folder / "adapter_config.json").exists():
        return read_card(folder)["curator"]["model"], folder
    return str(folder), None


def context(role: Role) -> int:
    return role.max_prompt_tokens + role.max_tokens


def _served(config: Config, role: str, training: bool, label: str | None = None) -> ServedModel:
    users, model = _users(config, role, training), str(config.section(role).model)
    tokens = max(context(config.role(user)) for user in users)
    if role == "executor" and not training and (shape := Shape.of(weights(model)[0])) and shape.positions:
        tokens = max(tokens, LIBRARY_CONTEXT)
    rank = config.train.lora.rank if training and config.train.lora and "curator" in users else None
    settings = config.launch.servers[role]
    return (ServedOnCpu if settings.gguf else ServedModel)(role, model, settings, tokens, label, rank)


def _further(config: Config, role: str) -> list[ServedModel]:
    if config.launch.servers[role].gguf:  # the file is one model, so the others run in the command's process
        return []
    return [_served(varied(config, role, label), role, False, label) for label in other_models(config, role)]


def other_models(config: Config, role: str) -> list[str]:
    """The labels of an evaluation's further curators or executors that name another model and no server."""
    return [
        label
        for label, keys in further_rows(config, role).items()
        if keys.get("model") not in (None, config.section(role).model) and "base_url" not in keys
    ]


def further_rows(config: Config, role: str) -> dict[str, dict]:
    return {"curator": config.eval.curators, "executor": config.eval.executors}.get(role, {})


def _users(config: Config, server: str, training: bool) -> list[str]:
    """The roles that would ask the server of one role. A role with no model asks the executor's."""
    asked = needs.needed_roles(config, training)
    if training and config.backend == "verl":  # it samples the curator on the trainer's own GPUs
        asked.remove("curator")
    return [role for role in asked if server == (role if config.section(role).model else "executor")]


def _is_local(base_url: str | list[str] | None) -> bool:
    urls = [base_url] if isinstance(base_url, str) else base_url or []
    return all(urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1") for url in urls)


def _lora(rank: int) -> list[str]:
    return ["--enable-lora", "--max-lora-rank", str(next((r for r in LORA_RANKS if r >= rank), rank))]
