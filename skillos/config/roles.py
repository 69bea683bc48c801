"""Settings of the models, one section per role."""

from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from skillos.config.base import Settings


class Source(Settings):
    """Where a model is. A role with no `model` takes these keys from the executor."""

    model: str | None = None
    """A hub id, a folder, the name that a server knows, or `tiny` for a small random model."""
    base_url: str | list[str] | None = None
    """An OpenAI-compatible server, or several replicas. Without it the model runs in this process."""
    provider: Literal[
        "auto",
        "vllm",
        "sglang",
        "llamacpp",
        "ollama",
        "transformers",
        "openai",
        "anthropic",
        "gemini",
        "generic",
    ] = "auto"
    """Which fields the server accepts. `auto` tells from its address and its list of models."""
    extra_body: dict[str, Any] = Field(default_factory=dict)
    """More fields for each request to a server, such as `reasoning_effort`. A null leaves a field out."""
    tokenizer: str | None = None
    """For a server: the hub id or folder whose tokenizer counts its tokens. Default: `model`."""
    context: PositiveInt | None = None
    """For a server: the tokens that prompt and reply may have together. Default: what the server says."""
    api_key_env: str | None = None
    """The variable with this server's key. Default: none, but each hosted provider gets its own."""
    concurrency: PositiveInt = 64
    """Requests in flight per replica, or the largest batch in this process."""
    retries: NonNegativeInt = 5
    """Further tries of a request that a server fails."""
    timeout: PositiveFloat = 1800
    """Seconds to wait for one reply from a server, or for `executor.command`."""
    device: str = "auto"
    """In this process: `cpu`, `cuda`, `cuda:1`, or `auto` for a GPU if there is one."""
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    """In this process: `auto` is bfloat16 where the hardware is fast at it."""
    custom: dict[str, Any] | None = None
    """Your own `Model`: its `_target_` and keywords."""

    @property
    def is_set(self) -> bool:
        """Whether it names a model or a server of its own."""
        return bool(self.model or self.custom or self.base_url)

    @property
    def places(self) -> int:
        """Requests in flight over all replicas."""
        return self.concurrency * (len(self.base_url) if isinstance(self.base_url, list) else 1)

    @field_validator("base_url")
    @classmethod
    def _plain_addresses(cls, value: str | list[str] | None) -> str | list[str] | None:
        if value == []:
            raise ValueError("the list of replicas is empty")
        for url in map(urlsplit, [value] if isinstance(value, str) else value or []):
            if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
                raise ValueError("expected an address such as http://127.0.0.1:8000/v1")
            if url.username or url.password or url.query:
                raise ValueError("put the key in the variable named by api_key_env, not in the address")
        return value


class Role(Source):
    adapter: str | None = None
    """In this process: a folder with a LoRA adapter for `model`."""
    temperature: NonNegativeFloat = 0.0
    """Sampling temperature. 0 always takes the likeliest token."""
    top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Nucleus sampling. 1 turns it off."""
    top_k: NonNegativeInt = 0
    """Sample among only this many of the likeliest tokens. 0 turns it off."""
    thinking: bool = False
    """Let a model that can think do so before it answers."""
    max_tokens: PositiveInt = 4096
    """The longest reply, thinking included."""
    max_prompt_tokens: PositiveInt = 16384
    """A longer prompt loses the middle of its trajectory."""
    constrained: bool | None = True
    """Hold an answer that must be JSON to its schema, token by token."""

    @property
    def is_constrained(self) -> bool:
        return self.constrained is not False


class ExecutorRole(Role):
    temperature: NonNegativeFloat = 0.6
    top_p: Annotated[float, Field(gt=0, le=1)] = 0.95
    top_k: NonNegativeInt = 20
    thinking: bool = True
    act: Literal["generate", "choose"] = "generate"
    """`choose` picks among the allowed actions by likelihood, which is how a small model acts."""
    plays: bool = True
    """If false, no task is attempted: the curator reads its solution, and only replay is scored."""
    history: NonNegativeInt = 3
    """Earlier turns shown in each prompt."""
    max_turns: PositiveInt | None = None
    """A lower limit on turns than the environment's own, for a quick trial."""
    verbatim: bool = False
    """Send a reply that holds no action to the environment as it is, so that any model exercises `step`."""
    keep_thinking: bool = False
    """Save each turn's thinking in `episodes.jsonl`. It can be most of a run's size."""
    prompt: str | None = None
    """A template file in place of the environment's own, or `alfworld/compact` for a small model."""
    native_tools: bool = True
    """Offer an environment's tools in a server's `tools` field. False describes them in the prompt."""
    agent: dict[str, Any] | None = None
    """Your own `Executor`: its `_target_` and keywords. It is given the environment first."""
    command: str | None = None
    """A program that attempts each task in place of the model, such as `claude -p`."""
    grader: str | None = None
    """For `command`: a program that exits 0 for a success and 1 for a failure. Default: the environment."""
    variables: list[str] = Field(default_factory=list)
    """The environment variables that `command` and `grader` get, beside `PATH` and `LANG`."""
    processes: PositiveInt = 4
    """How many copies of `command` run at once."""


class CuratorRole(Role):
    temperature: NonNegativeFloat = 1.0
    prompt: str = "curator"
    """`curator` (the paper's contents), `curator_brief` (to train a small model), `routing/curator` (to
    prompt one on routing, with `constrained=true`), or a template file."""
    constrained: bool | None = None
    """Hold each reply to valid skills or an explicit `no_edit`, and say what the agent does. False is the
    paper's curator. Default: true with the prompt `curator`, except in training, which rewards the form."""
    native_tools: bool = False
    """Also send the tools in the request's `tools` field, for hosted models that expect it."""

    @property
    def is_constrained(self) -> bool:
        # A trained curator has its prompt in a file, and keeps the form of call that it has learnt.
        return self.prompt == "curator" if self.constrained is None else self.constrained


class BrieferRole(CuratorRole):
    """Writes the briefings of the method `briefing`, and of `skillos serve`. Default: the builder."""

    constrained: bool | None = False
    """It has no effect, since a briefing is free text."""
    prompt: str = "briefing/brief"
    """A shipped template, or a file. A trained model brings its own."""


class JudgeRole(Role):
    truth: bool = False
    """Give the environment's true outcome as the verdict, in place of the model's."""
    prompt: str | None = None
    """A template file in place of the environment's own."""


class ContentJudgeRole(Role):
    sees_trajectory: bool = False
    """Also show the episode, so that the judge can check the skill against it."""


class EmbedderRole(Settings):
    model: str = "sentence-transformers/all-MiniLM-L6-v2"
    """A sentence-transformers model."""
    device: str = "auto"
    """`cpu`, `cuda`, or `auto` for a GPU if there is one."""
