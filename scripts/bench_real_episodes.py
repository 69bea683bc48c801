"""The executor's tokens that the branch estimator needs to reach the success of the paper's estimator.

    python scripts/bench_real_episodes.py env.path=banking77/train.csv [--out FOLDER] [KEY=VALUE ...]

Every arm trains on the same ten-task groups from the same warm start. Each takes the better of two learning
rates, by validation on the first seed. The paper's arm trains until it significantly beats `none` there.
A branch arm is then tested at the last step within a tenth of those tokens, and within a fifth. Its ratio is
that of the first test to match the paper's success, over all seeds, or null. Work in --out is reused.
"""

import argparse
import json
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean

from bare_training import Training

from skillos.config import Config
from skillos.config.load import load
from skillos.evaluate.stats import Estimate, over_streams
from skillos.llm.usage import tokens

COMMON = [
    "recipe=quickstart",
    "env.seed=1",
    "grouping.size=10",
    "grouping.families=2",
    "train.groups=2",
    "train.rollouts=4",
]
ARMS = {
    "paper": ["train.estimator=rollout"],
    "played": ["train.estimator=branch"],
    "replayed": ["train.estimator=branch", "rewards.task=0", "rewards.replay=0.2"],
}
RATES = (2e-4, 4e-4)
SHARES = (1 / 10, 1 / 5)
ROUND, MOST_STEPS = 8, 48


@dataclass
class Cost:
    step: int = 0
    executor_tokens: int = 0
    curator_tokens: int = 0
    cpu_seconds: float = 0


@dataclass
class Run:
    """One arm at one seed and learning rate. Each step is saved, and each trial is played once."""

    out: Path
    overrides: list[str]
    arm: str
    seed: int
    rate: float

    def cost(self, step: int) -> Cost:
        """Of the training up to `step`, which is done if it has not been."""
        if step and not (path := self._folder(step) / "cost.json").exists():
            self._step(step, self.cost(step - 1))
        return Cost(**json.loads(path.read_text())) if step else Cost()

    def within(self, executor_tokens: float) -> int:
        step = 0
        while step < MOST_STEPS and self.cost(step + 1).executor_tokens <= executor_tokens:
            step += 1
        return step

    def trial(self, phase: str, step: int, method: str = "skillos") -> list[float]:
        """Each stream's success."""
        if not (path := self._folder(step) / f"{phase}-{method}.json").exists():
            self.cost(step)
            training = self._at(step)
            streams: dict[int, list[bool]] = {}
            for entry in training.trial(phase, training.config.eval.seeds, method):
                streams.setdefault(entry.stream, []).append(entry.record.success)
            path.write_text(json.dumps([fmean(successes) for successes in streams.values()]))
            print(f"{path.relative_to(self.out)}: {fmean(json.loads(path.read_text())):.1%}", flush=True)
        return json.loads(path.read_text())

    def _step(self, step: int, before: Cost) -> None:
        training, folder = self._at(step - 1), self._folder(step)
        started = time.process_time()
        training.step()
        cost = Cost(
            step,
            before.executor_tokens + tokens({"executor": training.usage["executor"]}),
            before.curator_tokens + tokens({"curator": training.usage["curator"]}),
            before.cpu_seconds + time.process_time() - started,
        )
        training.save(folder)
        (folder / "cost.json").write_text(json.dumps(asdict(cost)))
        print(f"{folder.relative_to(self.out)}: {cost}", flush=True)

    def _at(self, step: int) -> Training:
        settings = [f"seed={self.seed}", f"train.learning_rate={self.rate}", *self.overrides]
        config, folder = load(Config, [*COMMON, *ARMS[self.arm], *settings]), self._folder(step)
        if not step and not folder.exists():
            (training := Training(config)).warm_start()
            training.save(folder)
        training = Training(config, folder)
        if step:
            training.learner.load(folder)
        training.steps = step
        return training

    def _folder(self, step: int) -> Path:
        return self.out / f"seed-{self.seed}" / (f"{self.arm}-{self.rate}-{step}" if step else "warm")


def gain(ours: list[float], theirs: list[float]) -> Estimate:
    return over_streams([a - b for a, b in zip(ours, theirs, strict=True)], range(len(ours)))


def tune_paper(runs: list[Run]) -> tuple[float, int]:
    """The learning rate and the steps at which it first significantly beats `none`."""
    for step in range(ROUND, MOST_STEPS + 1, ROUND):
        best = max(runs, key=lambda run: fmean(run.trial("val", step)))
        found = gain(best.trial("val", step), best.trial("val", 0, "none"))
        if found.mean > found.margin():
            break
    return best.rate, step


def tested(runs: list[Run], steps: list[int], method: str = "skillos") -> list[float]:
    return [s for run, step in zip(runs, steps, strict=True) for s in run.trial("test", step, method)]


def row(runs: list[Run], steps: list[int], control: list[float]) -> dict[str, object]:
    costs = [asdict(run.cost(step)) for run, step in zip(runs, steps, strict=True)]
    found = gain(tested(runs, steps), control)
    return {
        "rate": runs[0].rate,
        **{key: round(fmean(cost[key] for cost in costs), 1) for key in costs[0]},
        "success": round(fmean(tested(runs, steps)), 3),
        "by_seed": [round(fmean(run.trial("test", step)), 3) for run, step in zip(runs, steps, strict=True)],
        "gain": round(found.mean, 3),
        "margin": round(found.margin(), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--out", type=Path, default=Path("runs/bench_real_episodes"))
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()

    def runs(arm: str, rates: tuple[float, ...], seeds: int) -> list[Run]:
        return [Run(args.out, args.overrides, arm, seed, rate) for seed in range(seeds) for rate in rates]

    rate, step = tune_paper(runs("paper", RATES, 1))
    papers, steps = runs("paper", (rate,), args.seeds), [step] * args.seeds
    none = tested(papers, [0] * args.seeds, "none")
    paper, spent = row(papers, steps, none), [run.cost(step).executor_tokens for run in papers]
    results, ratios = {"none": round(fmean(none), 3), "paper": paper}, {}
    for arm in ("played", "replayed"):
        best = max(runs(arm, RATES, 1), key=lambda run: fmean(run.trial("val", run.within(spent[0] / 5))))
        ours, results[arm], ratios[arm] = runs(arm, (best.rate,), args.seeds), [], None
        for share in SHARES:
            within = [run.within(share * most) for run, most in zip(ours, spent, strict=True)]
            results[arm].append(found := row(ours, within, tested(papers, steps)))
            if found["gain"] >= 0 and found["executor_tokens"] and not ratios[arm]:
                ratios[arm] = round(paper["executor_tokens"] / found["executor_tokens"], 2)
    print(json.dumps({"ratio": ratios["played"], "ratio_replayed": ratios["replayed"], **results}))


if __name__ == "__main__":
    main()
