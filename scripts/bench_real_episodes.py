"""Whether a real curator reaches the test success of the paper's estimator on a third of its episodes.

    python scripts/bench_real_episodes.py RUN [--steps 9]

Both arms begin from step 0 of the training run RUN, with its settings, groups and test streams, on a core
each. The paper's estimator is tested after all the steps. The savings are tested just short of a third
of its episodes, and after all the steps. The ratio is that of the first test to match the paper's, or null.
"""

import argparse
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import torch
from bare_training import Training

from skillos.evaluate.stats import over_streams
from skillos.runs import RunFolder
from skillos.runs.checkpoints import Checkpoints

PAPER = {"credit": "rollout", "share_episodes": False, "common_seeds": False}
SAVINGS = {"credit": "step", "share_episodes": True, "common_seeds": True}


@dataclass
class Test:
    step: int
    episodes: int
    successes: list[float]
    streams: list[int]

    def figures(self) -> dict[str, float]:
        return {"step": self.step, "episodes": self.episodes, "success": round(fmean(self.successes), 3)}

    def against(self, paper: "Test") -> dict[str, float]:
        gains = [ours - theirs for ours, theirs in zip(self.successes, paper.successes, strict=True)]
        gain = over_streams(gains, self.streams)
        return {**self.figures(), "gain": round(gain.mean, 3), "margin": round(gain.margin(), 3)}


def test(training: Training) -> Test:
    entries = training.trial("test", training.config.eval.seeds)
    successes = [float(entry.record.success) for entry in entries]
    result = Test(training.steps, training.episodes, successes, [entry.stream for entry in entries])
    print(f"credit={training.config.train.credit}:", result.figures(), flush=True)
    return result


def train(folder: Path, arm: dict[str, object], steps: int) -> list[Test]:
    torch.set_num_threads(1)
    run = RunFolder(folder)
    config = run.config.model_copy(update={"train": run.config.train.model_copy(update=arm)})
    training = Training(config, Checkpoints(run).all()[0].curator)
    tasks = sum(len(training.rollouts.groups[number]) for number in range(steps * config.train.groups))
    third, tests = tasks * config.train.rollouts / 3, []
    for step in range(1, steps + 1):
        training.step()
        print(f"credit={config.train.credit}: step {step}, {training.episodes} episodes", flush=True)
        next_passes_third = training.episodes * (step + 1) / step > third
        if step == steps or (arm == SAVINGS and next_passes_third and not tests):
            tests.append(test(training))
    return tests


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--steps", type=int, default=9)
    args = parser.parse_args()
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        arms = [pool.submit(train, args.run, arm, args.steps) for arm in (PAPER, SAVINGS)]
        (paper,), savings = (arm.result() for arm in arms)
    matched = [result for result in savings if sum(result.successes) >= sum(paper.successes)]
    ratio = round(paper.episodes / matched[0].episodes, 2) if matched else None
    print(
        json.dumps({"ratio": ratio, "paper": paper.figures(), "savings": [s.against(paper) for s in savings]})
    )


if __name__ == "__main__":
    main()
