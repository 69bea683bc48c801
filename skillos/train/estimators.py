"""Which comparisons a run makes."""

from skillos.config import Config
from skillos.envs import Env
from skillos.llm.roles import Models
from skillos.train.branches import Branches
from skillos.train.briefings import Briefings
from skillos.train.rollouts import Rollouts


def make_rollouts(config: Config, env: Env, models: Models) -> Rollouts:
    if config.train.method == "briefing":
        return Briefings(config, env, models)
    return (Branches if config.train.estimator == "branch" else Rollouts)(config, env, models)
