"""Whether replay ranks curations as played probes do.

    python benchmarks/bench_replay_ranks.py CURATOR [KEY=VALUE ...]

CURATOR is the adapter of a warm start of `recipe=budget`, such as RUN/checkpoints/step-0/curator. One step is
played, and each curation is scored both ways on the same probes. Of the pairs of curations that play tells
apart, it counts those that replay puts in the same order. The interval is over the episodes curated.
"""

import sys
from itertools import combinations
from pathlib import Path

from bare_training import Training

from skillos.config import Config
from skillos.config.load import load
from skillos.evaluate.stats import over_streams

SETTINGS = ["recipe=budget", "rewards.replay=1", "train.groups=4", "train.probes=4"]


def main(curator: str, *overrides: str) -> None:
    training = Training(load(Config, [*SETTINGS, *overrides]), Path(curator))
    training.play()
    agrees, decisions = [], []
    for decision, group in enumerate(training.groups):
        for one, other in combinations((rollout.scores[0] for rollout in group.usable), 2):
            if abs(played := one["task"] - other["task"]) > 1e-9:
                agrees.append(played * (one["replay"] - other["replay"]) > 0)
                decisions.append(decision)
    found = over_streams(agrees, decisions)
    print(f"{found.mean:.1%} ± {found.margin():.1%}, of {len(agrees)} pairs in {found.dof + 1} decisions")


if __name__ == "__main__":
    main(*sys.argv[1:])
