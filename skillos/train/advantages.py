"""From a group's scores to the advantage of each curation. Arrays are (rollout, task)."""

from collections.abc import Sequence

import numpy as np

from skillos.config.train import Train
from skillos.llm import Sampled
from skillos.rewards import Term
from skillos.train.rollouts import Group, Rollout


def earnings(rollouts: Sequence[Rollout], term: Term) -> np.ndarray:
    """The unweighted term, split by the last curation that could affect each part. Rows sum to it."""
    scores = np.array([[task[term.name] for task in rollout.scores] for rollout in rollouts], dtype=float)
    # Where a judge gave no verdict, the others' mean neither rewards nor punishes.
    typical = np.nansum(scores, axis=0) / np.maximum(np.isfinite(scores).sum(axis=0), 1)
    scored = np.where(np.isnan(scores), typical, scores)[:, term.delay :]
    return np.pad(scored / max(scored.shape[1], 1), ((0, 0), (0, scores.shape[1] - scored.shape[1])))


def advantages(rollouts: Sequence[Rollout], terms: Sequence[Term], settings: Train) -> np.ndarray:
    """The return less the group's mean. Dividing by the deviation would blow up tiny differences."""
    rewards = np.sum([term.weight * earnings(rollouts, term) for term in terms], axis=0)
    tasks = np.arange(rewards.shape[1])
    distance = tasks[:, None] - tasks  # from a curation (column) to a reward (row)
    if settings.credit == "step":
        credit = np.where(distance >= 0, settings.discount ** np.abs(distance), 0)
    else:
        credit = np.ones_like(distance)
    # Measured from the first rollout, so that equal returns cancel exactly and can be skipped.
    returns = (rewards - rewards[0]) @ credit
    return returns - returns.mean(axis=0)


def samples(group: Group, terms: Sequence[Term], settings: Train) -> list[tuple[Sampled, float]]:
    """Each curation as a training sequence of its own, with its advantage."""
    if not group.usable:
        return []
    return [
        (record.lesson.reply.sampled, float(advantage))
        for rollout, row in zip(group.usable, advantages(group.usable, terms, settings), strict=True)
        for record, advantage in zip(rollout.records, row, strict=True)
        if record.lesson.reply and record.lesson.reply.sampled
    ]
