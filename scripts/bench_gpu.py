"""One GRPO update of a LoRA adapter at Qwen3-8B's shape, with random weights, on one GPU.

    python scripts/bench_gpu.py

It times the real learner on sequences at the paper's limits, the reference pass for the KL term included.
"""

import argparse
import json
import random
import time

import torch
from transformers import AutoModelForCausalLM, Qwen3Config

from skillos.config import Config
from skillos.llm import Sampled
from skillos.llm.local import Host
from skillos.llm.local.attention import GROUPED_SDPA
from skillos.train.torch_backend.learner import Learner
from skillos.train.torch_backend.policy import Policy
from skillos.train.torch_backend.ranks import Ranks

QWEN3_8B = {
    "vocab_size": 151_936,
    "hidden_size": 4096,
    "intermediate_size": 12_288,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "max_position_embeddings": 40_960,
}


def make_learner(layers: int) -> Learner:
    config = Config.parse(
        {"curator": {"model": "tiny"}, "train": {"lora": {}, "gradient_checkpointing": True}}
    )
    host = Host()
    network = host.network(config.curator)
    with network.device:
        shape = Qwen3Config(num_hidden_layers=layers, **QWEN3_8B)
        network.model = AutoModelForCausalLM.from_config(
            shape, dtype=network.dtype, attn_implementation=GROUPED_SDPA
        )
    learner = Learner(Policy(config, host), Ranks("auto"), config.train, temperature=1.0)
    learner.begin()
    return learner


def random_sample(prompt: int, reply: int, rng: random.Random) -> Sampled:
    tokens = tuple(rng.choices(range(QWEN3_8B["vocab_size"]), k=prompt + reply))
    return Sampled(tokens[:prompt], tokens[prompt:], (0.0,) * reply)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"prompt": 16_384, "reply": 4096, "sequences": 4, "layers": 36}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    learner, rng = make_learner(args.layers), random.Random(0)
    for _ in range(2):  # the first warms up the kernels and makes the optimiser's state
        batch = [(random_sample(args.prompt, args.reply, rng), (-1.0) ** i) for i in range(args.sequences)]
        started = time.perf_counter()
        metrics = learner.update(batch, learner.settings.learning_rate)
        torch.cuda.synchronize()
        seconds = time.perf_counter() - started
    result = {
        "gpu": torch.cuda.get_device_name(),
        "seconds": round(seconds, 2),
        "tokens_per_second": round(args.sequences * (args.prompt + args.reply) / seconds),
        "peak_allocated_gib": round(torch.cuda.max_memory_allocated() / 2**30, 1),
        "peak_reserved_gib": round(torch.cuda.max_memory_reserved() / 2**30, 1),
        "grad_norm": metrics["grad_norm"],
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
