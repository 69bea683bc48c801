"""Find a config's mistakes before any model loads."""

import logging
from pathlib import Path

from skillos import envs
from skillos.agents.prompt import Prompt, for_env
from skillos.config import Config
from skillos.envs import Env
from skillos.errors import InputError
from skillos.grouping import Groups
from skillos.skills import SkillRepo
from skillos.train.demonstrations import read_demonstrations
from skillos.train.verl_backend import settings as verl_settings

log = logging.getLogger(__name__)


def check(config: Config) -> None:
    _check_sampling(config)
    _check_backend(config)
    _check_roles(config)
    env = envs.make(**config.env)
    _check_rewards(config, env)
    tasks = env.tasks("train")
    if left_out := Groups(tasks, config.grouping, config.seed).left_out:
        log.warning("%d training tasks are left out, in families too small for a group", left_out)
    for split in [env.split, *(["val"] if config.train.validate_every else [])]:
        held_out = {task.id for task in env.tasks(split)}
        if not held_out:
            raise InputError(f"too few tasks: the split '{split}' is empty")
        if held_out & {task.id for task in tasks}:
            raise InputError(f"the split '{split}' holds training tasks, so it cannot test the curator")
    for prompt in (config.curator.prompt, config.executor.prompt or for_env(env.prompts, "executor")):
        Prompt(prompt)
    if config.train.library:
        SkillRepo.load(config.train.library)
    warm_start = config.train.warm_start
    if warm_start.steps and warm_start.path:
        read_demonstrations(warm_start.path)
    elif warm_start.steps and env.example_skill(tasks[0], 0) is None and not _has_transcripts(env):
        raise InputError(
            "this environment has no examples: set train.warm_start.path, or train.warm_start.steps=0"
        )


def _has_transcripts(env: Env) -> bool:
    return type(env).solution is not Env.solution or type(env).transcript is not Env.transcript


def _check_rewards(config: Config, env: Env) -> None:
    if config.executor.plays and env.playable:
        return
    if config.rewards.task or not config.rewards.replay:
        raise InputError(
            "no game is played here, so no skill can change a task's outcome: set rewards.task=0 and"
            " rewards.replay=1"
        )


def _check_sampling(config: Config) -> None:
    curator, train = config.curator, config.train
    if curator.temperature == 0:
        raise InputError("curator.temperature must be above 0 in training, or all rollouts would be alike")
    if curator.top_p != 1 or curator.top_k:
        raise InputError(
            "training needs curator.top_p=1 and curator.top_k=0: the loss assumes every token can be drawn"
        )
    if curator.adapter or curator.custom:
        raise InputError("training starts from a whole model: leave out curator.adapter and curator.custom")
    if config.backend == "torch" and config.role("curator").base_url and not train.lora:
        raise InputError(
            "a served curator is updated through its adapter: set train.lora.rank, or, to sample in this"
            " process, set curator.model and no curator.base_url"
        )
    if train.discount != 1 and train.credit != "step":
        raise InputError("train.discount needs train.credit=step")


def _check_backend(config: Config) -> None:
    if config.backend == "verl":
        verl_settings.check(config)
    elif chosen := config.verl.model_dump(exclude_defaults=True):
        raise InputError(f"verl.{next(iter(chosen))} needs backend=verl")


def roles(config: Config) -> list[str]:
    """Those that training asks for."""
    needed = {
        "curator": True,
        "executor": not config.executor.agent,
        "judge": not config.judge.truth,
        "content_judge": config.rewards.content != 0,
    }
    return [name for name in needed if needed[name]]


def _check_roles(config: Config) -> None:
    for name in roles(config):
        role = config.role(name)
        model = role.model or ""
        if not role.base_url and model.startswith(("/", ".")) and not Path(model).is_dir():
            raise InputError(f"{name}.model: there is no folder {model}")
