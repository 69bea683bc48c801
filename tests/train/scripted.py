"""Groups of rollouts through the real loop, with scripted models."""

from skillos import envs
from skillos.train.rollouts import Rollout, Rollouts
from tests.helpers import Scripted, models


def scripted_rollouts(
    config=None, curator="", executor="<action>red</action>", judge='{"success": true}', **more
):
    scripts = {
        "curator": curator,
        "executor": executor,
        "judge": judge,
        "content_judge": '{"VALID": true}',
        **more,
    }
    roles = {role: Scripted(script) for role, script in scripts.items()}
    config = {"grouping": {"size": 3}, **(config or {})}
    all_models = models({**config, "train": {"rollouts": 2, **config.get("train", {})}}, **roles)
    return Rollouts(all_models.config, envs.make("routing"), all_models), roles


def scored(**terms):
    """A rollout with these scores per task, and no records."""
    return Rollout([], [dict(zip(terms, row, strict=True)) for row in zip(*terms.values(), strict=True)])
