"""Keep the vLLM servers at the trainer's weights. The main rank publishes, and every rank samples."""

import hashlib
import shutil
from pathlib import Path

import torch

from skillos.errors import Fault, InputError, Stopped
from skillos.llm.local.scoring import score
from skillos.skills.calls import format_call
from skillos.train.torch_backend.policy import Policy
from skillos.train.torch_backend.ranks import Ranks
from skillos.train.vllm_policy import ServedPolicy, ServerCheck

# Like what a curator reads and writes, since that is where training moves the log-probabilities most.
PROBE_TASK = "The agent was to heat an egg, and failed because the microwave was shut. Edit the skills."
PROBE_CALL = format_call(
    "insert_skill",
    {
        "skill_name": "heat-food",
        "content": "---\ndescription: Use when heating food\n---\nOpen the microwave.",
    },
)


class Publisher:
    def __init__(self, policy: Policy, ranks: Ranks, folder: Path) -> None:
        """`folder` is ours alone, and the servers must be able to read it."""
        self.policy, self.ranks, self.folder = policy, ranks, folder.resolve()
        self.model = ServedPolicy(
            policy.config.role("curator"), policy.sampler.chat, policy.network.stop_tokens
        )

    async def publish(self) -> None:
        """Every rank calls this. If it fails, it fails on all of them."""
        outcome: str | Exception | None = None
        try:
            outcome = await self._publish() if self.ranks.main else None
        except (InputError, OSError) as error:
            outcome = error
        except Fault as fault:
            outcome = Stopped(f"the curator's adapter could not be served: {fault}")
        self.model.adapter = self.ranks.from_main(outcome)

    async def _publish(self) -> str:
        self.policy.save(fresh := self.folder / "partial")
        with (fresh / "adapter_model.safetensors").open("rb") as file:
            version = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        if not (self.folder / version).exists():
            fresh.rename(self.folder / version)
        name = await self.model.publish(self.folder / version, version, self._probe())
        for old in self.folder.iterdir():
            if old.name != version:
                shutil.rmtree(old)
        return name

    def _probe(self) -> ServerCheck:
        chat = self.policy.sampler.chat
        tokens = chat.encode([{"role": "user", "content": PROBE_TASK}]) + chat.encode_text(PROBE_CALL)

        def logprobs(adapter: str | None) -> list[float]:
            with self.policy.network.using(adapter) as model, torch.no_grad():
                return next(score(model, [(tokens[:1], tokens[1:])], len(tokens)))[0].tolist()

        return ServerCheck(tokens, logprobs(None), logprobs(self.policy.adapter))
