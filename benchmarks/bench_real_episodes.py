"""The executor's tokens that each estimator needs to reach the success at which the paper's levels off.

    python benchmarks/bench_real_episodes.py env.path=banking77/train.csv [KEY=VALUE ...] [--out FOLDER]

At each seed all arms start from one warm start, whose tokens are counted, and are validated at even
intervals. The paper's arm trains until its mean over the seeds stops rising or nears the hand-written rule's.
`branch` trains until it reaches the paper's best, or stops rising. Each arm's best step is then tested, once.
The ratio compares the tokens at which the two mean validation curves first reach the lower of their bests,
and its interval is a jackknife over the trainings. Work in --out is reused.
"""

import argparse
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, pstdev

from bare_training import Training

from skillos.config import Config
from skillos.config.load import load
from skillos.evaluate.stats import Estimate, over_streams
from skillos.llm.usage import metering, tokens
from skillos.train import validation

COMMON = [
    "recipe=quickstart",
    "env.seed=1",
    "env.stream_categories=2",
    f"curator.prompt={Path(__file__).resolve().with_name('curator_feedback.jinja')}",
    "train.epochs=4",
]
ROLLOUT = ["train.estimator=rollout", "train.credit=step"]
LONG_GROUPS = ["grouping.size=10", "grouping.families=5", "train.groups=1"]
ARMS = {"paper": [*ROLLOUT, *LONG_GROUPS], "short": ROLLOUT, "branch": []}
"""`branch` keeps the quickstart's groups of two tasks. `short` is the control for that: the paper's estimator
on the same groups, for as many steps."""
EVERY = 3
"""Steps between two validations. One step gains less than the noise, which would pass for levelling off."""
STREAMS = {"val": 4, "test": 6}
LEVEL = 0.02
"""A curve has levelled off when it gains less than this, or is this close to the rule."""


@dataclass(frozen=True)
class Run:
    """One arm at one seed. Each step is saved, and each trial is played once."""

    out: Path
    overrides: Sequence[str]
    arm: str
    seed: int

    def tokens(self, step: int) -> int:
        """The executor's, from the warm start up to `step`, which is trained if it has not been."""
        if not (path := self._folder(step) / "executor_tokens").exists():
            before = self.tokens(step - 1) if step else 0
            path.write_text(str(before + self._train(step)))
        return int(path.read_text())

    def success(self, phase: str, step: int, method: str = "skillos") -> float:
        if not (path := self._folder(step) / f"{phase}-{method}").exists():
            self.tokens(step)
            entries = self._at(step).trial(phase, STREAMS[phase], method)
            path.write_text(str(validation.score(entries)))
            print(f"{path.relative_to(self.out)}: {float(path.read_text()):.1%}", flush=True)
        return float(path.read_text())

    def _train(self, step: int) -> int:
        if step:
            (training := self._at(step - 1)).step()
            usage = training.usage
        else:
            with metering() as usage:
                (training := Training(self._config)).warm_start()
        training.save(self._folder(step))
        return tokens({"executor": usage["executor"]})

    def _at(self, step: int) -> Training:
        training = Training(self._config, self._folder(step))
        if step:
            training.learner.load(self._folder(step))
        training.steps = step
        return training

    @property
    def _config(self) -> Config:
        return load(Config, [*COMMON, *ARMS[self.arm], f"seed={self.seed}", *self.overrides])

    def _folder(self, step: int) -> Path:
        return self.out / f"seed-{self.seed}" / (f"{self.arm}-{step}" if step else "warm")


Arms = dict[str, list[Run]]


def curve(runs: Sequence[Run], steps: Sequence[int]) -> list[tuple[float, float]]:
    """The mean tokens and validation success at each step."""
    return [(fmean(r.tokens(s) for r in runs), fmean(r.success("val", s) for r in runs)) for s in steps]


def until_level(runs: Sequence[Run], enough: float) -> list[int]:
    """The steps that were validated. The first gain may be slow to come, so it has two intervals."""
    steps = [0, EVERY]
    while True:
        *earlier, last = (success for _, success in curve(runs, steps))
        if last >= enough or (earlier[1:] and last < max(earlier) + LEVEL):
            return steps
        steps.append(steps[-1] + EVERY)


def trained(arms: Arms) -> dict[str, list[int]]:
    rule = fmean(run.success("val", 0, "ceiling") for run in arms["paper"])
    steps = until_level(arms["paper"], rule - LEVEL)
    best = max(success for _, success in curve(arms["paper"], steps))
    fewer = until_level(arms["branch"], best)
    return {"paper": steps, "short": fewer, "branch": fewer}


def tokens_to_reach(points: Sequence[tuple[float, float]], target: float) -> float:
    """Between two validations, the curve is taken to be straight."""
    for (before, low), (after, high) in zip([points[0], *points], points, strict=False):
        if high >= target:
            return after if low >= target else before + (after - before) * (target - low) / (high - low)
    raise ValueError("the curve never reaches the target")


def log_ratio(arms: Arms, steps: dict[str, list[int]], without: int | None = None) -> float:
    paper, branch = (curve([r for r in arms[a] if r.seed != without], steps[a]) for a in ("paper", "branch"))
    target = min(max(success for _, success in points) for points in (paper, branch))
    return math.log(tokens_to_reach(paper, target) / tokens_to_reach(branch, target))


def ratio(arms: Arms, steps: dict[str, list[int]]) -> str:
    left_out = [log_ratio(arms, steps, run.seed) for run in arms["paper"]]
    dof = len(left_out) - 1
    found = Estimate(log_ratio(arms, steps), math.sqrt(dof) * pstdev(left_out), dof)
    low, high = found.interval(-math.inf, math.inf)
    return f"{math.exp(found.mean):.1f} ({math.exp(low):.1f} to {math.exp(high):.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--out", type=Path, default=Path("runs/bench_real_episodes"))
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    arms = {arm: [Run(args.out, args.overrides, arm, seed) for seed in range(args.seeds)] for arm in ARMS}
    steps, tested = trained(arms), {}
    for arm, runs in arms.items():
        points = curve(runs, steps[arm])
        best = max(zip(steps[arm], points, strict=True), key=lambda pair: pair[1][1])[0]
        tested[arm] = [run.success("test", best) for run in runs]
        found = {"tokens and validation": [(round(t), round(s, 3)) for t, s in points], "tested step": best}
        print(json.dumps({"arm": arm, **found, "test by seed": [round(s, 3) for s in tested[arm]]}))
    for rival in ("paper", "short"):
        leads = [ours - theirs for ours, theirs in zip(tested["branch"], tested[rival], strict=True)]
        lead = over_streams(leads, range(args.seeds))
        print(f"branch against {rival}: {lead.mean:+.1%} ± {lead.margin():.1%} on the test")
    print(f"the paper's tokens over those of branch: {ratio(arms, steps)}")


if __name__ == "__main__":
    main()
