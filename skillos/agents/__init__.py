"""The executor, the curator and the judges."""

from skillos.agents.episode import Context, Episode, Outcome, Turn, Verdict
from skillos.agents.executor import Executor

__all__ = ["Context", "Episode", "Executor", "Outcome", "Turn", "Verdict"]
