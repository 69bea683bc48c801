"""Compose verl's config, and start or join the Ray cluster that it runs on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any, cast

import hydra
import ray
import transfer_queue as tq
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from ray.exceptions import RayError
from verl.trainer.constants_ppo import get_ppo_ray_runtime_env
from verl.trainer.ppo.utils import need_critic, need_reference_policy
from verl.utils.config import omega_conf_to_dataclass, validate_config
from verl.utils.device import get_device_name

from skillos.config import Config
from skillos.errors import Fault, InputError
from skillos.train.verl_backend import settings

CPUS_PER_GPU = 3
"""What verl reserves. With fewer, Ray would wait for them for ever."""


def verl_config(config: Config) -> DictConfig:
    """verl's whole config for a run, once it has passed verl's own checks."""
    try:
        with hydra.initialize_config_module("verl.trainer.config", version_base=None):
            composed = hydra.compose("ppo_trainer", config.verl.overrides)
        overridden = {override.lstrip("+").partition("=")[0] for override in config.verl.overrides}
        ours = {**settings.tuning(config), **settings.fixed(config), "trainer.device": get_device_name()}
        for key in ours.keys() - overridden:
            OmegaConf.update(composed, key, ours[key], force_add=True)
        OmegaConf.resolve(composed)
        validate_config(composed, need_reference_policy(composed), need_critic(composed))
        omega_conf_to_dataclass(composed.actor_rollout_ref.rollout)
    except (HydraException, AssertionError, ValueError) as error:
        raise InputError(
            f"verl refuses the settings: {str(error.__cause__ or error).splitlines()[0]}"
        ) from None
    return composed


def check_engine(verl: DictConfig) -> None:
    attention = verl.actor_rollout_ref.model.override_config.get("attn_implementation", "flash_attention_2")
    needed = ["vllm", *["flash_attn"] * (attention == "flash_attention_2")]
    if verl.actor_rollout_ref.rollout.name == "vllm" and not all(map(find_spec, needed)):
        raise InputError("backend=verl needs GPUs, vLLM and FlashAttention; see Install in docs/cluster.md")
    if verl.actor_rollout_ref.rollout.name == "vllm" and "flash_attn" in needed:
        try:
            import_module("flash_attn")
        except (ImportError, OSError, RuntimeError) as error:
            raise InputError(f"FlashAttention was built for another torch or CUDA: {error}") from None


@contextmanager
def connected(verl: DictConfig) -> Iterator[None]:
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "VLLM_NO_USAGE_STATS": "1", "VLLM_USE_FLASHINFER_SAMPLER": "0"}
    variables = {name: os.environ.setdefault(name, value) for name, value in quiet.items()}
    defaults = {
        # Without an address Ray would join whichever cluster was last started on this machine.
        "address": os.environ.get("RAY_ADDRESS") or "local",
        "runtime_env": get_ppo_ray_runtime_env(verl),
    }
    extra = {"runtime_env": {"env_vars": {**variables, "TRANSFER_QUEUE_ENABLE": "1"}}}
    options = OmegaConf.to_container(OmegaConf.merge(defaults, extra, verl.ray_kwargs.ray_init))
    with ray.init(**cast(dict[str, Any], options)):
        _check_resources(verl)
        tq.init(verl.transfer_queue)
        try:
            yield
        except RayError as error:
            raise Fault(f"verl failed; the same command resumes from the last checkpoint\n{error}") from None
        finally:
            tq.close()


def _check_resources(verl: DictConfig) -> None:
    gpus = verl.trainer.nnodes * verl.trainer.n_gpus_per_node
    queue = 1 + verl.transfer_queue.backend.SimpleStorage.num_data_storage_units
    for kind, needed in {"GPU": gpus, "CPU": CPUS_PER_GPU * gpus + queue}.items():
        if (found := ray.cluster_resources().get(kind, 0)) < needed:
            raise InputError(
                f"verl.nodes={verl.trainer.nnodes} and verl.gpus_per_node={verl.trainer.n_gpus_per_node}"
                f" need {needed} {kind}s, and Ray has {found:.0f}"
            )
