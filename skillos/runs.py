"""The run folder: one config, one writer, and logs that a later process can resume."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatchcase
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from skillos import seeds
from skillos.config import Config
from skillos.errors import InputError
from skillos.files import Log, read_text, write_text

FORMAT = 1
PACKAGES = ("skillos", "torch", "transformers", "peft", "accelerate", "verl", "vllm", "openai", "alfworld")

MAY_CHANGE = (
    "run.*",
    "launch.*",
    "verl.*",
    "env.workers",
    "eval.test",
    "train.steps",
    "train.save_every",
    "train.keep",
    "train.micro_batch_tokens",
    "train.gradient_checkpointing",
    "eval.token_budget",
    "*.base_url",
    "*.api_key_env",
    "*.concurrency",
    "*.retries",
    "*.timeout",
    "*.device",
)
"""Keys that say where or how long a run goes, not what it is, and so may differ when it resumes."""


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.metrics = Log(self.path / "metrics.jsonl")
        self.episodes = Log(self.path / "episodes.jsonl")
        self.checkpoints = self.path / "checkpoints"
        self.summary = self.path / "summary.json"
        self.report = self.path / "report.html"
        self._config = self.path / "config.yaml"

    @classmethod
    def of(cls, config: Config, command: str) -> "RunFolder":
        """The default name holds no clock time, so every rank and every restart finds the same folder."""
        # Defaults are left out, so that a release that adds a key does not rename the folder.
        chosen = _identity(config.model_dump(mode="json", exclude_defaults=True))
        digest = f"{seeds.derive(json.dumps(chosen, sort_keys=True)):016x}"[-6:]
        label = Path(config.recipe or config.env.get("name", "custom")).stem
        return cls(config.run.dir or Path("runs") / f"{command}-{label}-{digest}")

    @property
    def config(self) -> Config:
        return Config.parse({key: value for key, value in self._stored().items() if key != "about"})

    @property
    def command(self) -> str:
        return self._stored()["about"]["command"]

    @contextmanager
    def claim(self, config: Config, command: str) -> Iterator["RunFolder"]:
        """Become the only writer of a new run, or of this same run. Any other is left as it is."""
        # Slurm's logs and our own hidden files may be there before the config is.
        others = [p for p in self.path.glob("[!.]*") if p.suffix not in (".log", ".out", ".err")]
        if self.path.is_file() or (others and not self._config.exists()):
            raise InputError(f"{self.path} holds files that are not a run; choose another run.dir")
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"another process is writing to {self.path}") from None
        try:
            if self._config.exists():
                self.check_same(config, command)
            about = {"format": FORMAT, "command": command, "versions": _versions()}
            write_text(self._config, yaml.safe_dump({"about": about, **config.plain()}, sort_keys=False))
            self.metrics.rewind()
            self.episodes.rewind()
            yield self
        finally:
            lock.release()

    def _stored(self) -> dict[str, Any]:
        try:
            stored = yaml.safe_load(read_text(self._config))
            version = stored["about"]["format"]
        except (InputError, yaml.YAMLError, KeyError, TypeError):
            raise InputError(f"{self.path} is not a run folder: it has no config.yaml of ours") from None
        check_format(self.path, version, FORMAT)
        return stored

    def check_same(self, config: Config, command: str) -> None:
        old = _identity(self.config.plain()) | {"the command": self.command}
        new = _identity(config.plain()) | {"the command": command}
        for key in sorted(old | new):
            if old.get(key) != new.get(key):
                raise InputError(
                    f"{self.path} holds another run: {key} is {old.get(key)} there and {new.get(key)} here;"
                    " change it back to resume, or choose another run.dir"
                )


def check_format(path: Path, version: object, newest: int) -> None:
    if not isinstance(version, int):
        raise InputError(f"{path} is damaged: its format is {version!r}, not a whole number")
    if version > newest:
        raise InputError(f"{path} has format {version}, and this SkillOS reads up to {newest}; upgrade it")


def may_change(key: str) -> bool:
    return any(fnmatchcase(key, pattern) for pattern in MAY_CHANGE)


def _identity(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in config.items():
        if isinstance(value, Mapping):
            flat |= _identity(value, f"{prefix}{name}.")
        elif not may_change(prefix + name):
            flat[prefix + name] = value
    return flat


def _versions() -> dict[str, str]:
    return {name: found.version for name in PACKAGES for found in metadata.distributions(name=name)}
