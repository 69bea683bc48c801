"""usage: skillos sweep [recipe=NAME] KEY=A,B,C [KEY=VALUE ...] [--launch] [--slurm [SBATCH OPTION ...]]

Train every combination of the values that commas separate, and rank them by validation success.
A finished point is not run again, and a failed one does not stop the rest.

  --launch   start each point's servers and torchrun, as `skillos launch train` does
  --point N  run only the Nth point, counted from 0
  --slurm    submit the points as a job array; all that follows goes to sbatch

  skillos sweep recipe=quickstart rewards.compression=0,0.05,0.2 run.dir=runs/weights
  skillos sweep recipe=one_gpu rewards.content=0,0.1 seed=0,1 --slurm --partition=gpu
"""

import argparse
import math
import re
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from skillos.errors import Fault, InputError

if TYPE_CHECKING:
    from skillos.experiments.sweep import Sweep

MAX_POINTS = 1000
AT_THE_END = "1000000"
"""For a recipe that never validates. Not its `train.steps`, which may be raised later."""


def main(args: list[str]) -> None:
    from skillos.evaluate.report import write_report
    from skillos.experiments import slurm
    from skillos.experiments.sweep import table

    settings, flags = _parse(args)
    sweep = _sweep(settings)
    if flags.point is not None and not 0 <= flags.point < len(sweep.points):
        raise InputError(f"--point {flags.point}: the points are 0 to {len(sweep.points) - 1}")
    chosen = sweep.points if flags.point is None else [sweep.points[flags.point]]
    if flags.point is None:
        sweep.check()
        sweep.rank()
    if flags.slurm is None:
        with slurm.requeue_at_time_limit():
            for point in chosen:
                sweep.run(point, flags.launch)
    elif submitted := sweep.submit(settings, flags.slurm):
        print(f"{table(sweep.rank())}\n{submitted}. Run the same command later to see the ranking.")
        return
    rows = sweep.rank()
    print(table(rows))
    statuses = {row["dir"]: row["status"] for row in rows}
    if "done" in statuses.values() and set(statuses.values()) <= {"done", "failed"}:
        with sweep.lock:
            write_report([sweep.path], sweep.path / "report.html")
        print(f"Report: {sweep.path / 'report.html'}")
    if failed := sum(statuses[point.folder.path.name] == "failed" for point in chosen):
        raise Fault(f"{failed} of {len(chosen)} points failed; the same command tries them again")


def _parse(args: list[str]) -> tuple[list[str], argparse.Namespace]:
    parser = argparse.ArgumentParser("skillos sweep", usage=argparse.SUPPRESS, allow_abbrev=False)
    parser.add_argument("--launch", action="store_true")
    parser.add_argument("--point", type=int)
    parser.add_argument("--slurm", nargs=argparse.REMAINDER)
    flags, settings = parser.parse_known_args(args)
    if stray := [option for option in flags.slurm or [] if re.match(r"[\w.]+=", option)]:
        raise InputError(f"put {stray[0]} before --slurm, and write sbatch's options as --name=value")
    return settings, flags


def _sweep(settings: list[str]) -> "Sweep":
    from skillos.cli.compose import compose, split
    from skillos.experiments.sweep import Point, Sweep, folder_name
    from skillos.runs import may_change

    given = dict(map(split, settings))
    grid = {key: each for key in given if key != "run.dir" and len(each := _values(given[key])) > 1}
    if not grid:
        raise InputError("nothing to sweep; give a key several values, as in rewards.compression=0,0.05,0.2")
    if (count := math.prod(map(len, grid.values()))) > MAX_POINTS:
        raise InputError(f"that is {count:,} points, and a sweep may have {MAX_POINTS:,}")
    choices = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    first = compose(_args(given | choices[0]), default_recipe="quickstart")
    fixed = {key: value for key, value in given.items() if key not in grid and not may_change(key)}
    name = folder_name(f"sweep-{Path(first.recipe or '').stem}", [*_args(fixed), *grid])
    path = first.run.dir or Path("runs") / name
    if not first.train.validate_every:
        given.setdefault("train.validate_every", AT_THE_END)
    points = []
    for overrides in choices:
        folder = path / folder_name("-".join(_args(overrides)), _args(overrides))
        args = _args(given | overrides | {"run.dir": str(folder)})
        points.append(Point(overrides, args, compose(args, default_recipe="quickstart")))
    return Sweep(path, points)


def _args(settings: dict[str, str]) -> list[str]:
    return [f"{key}={value}" for key, value in settings.items()]


def _values(text: str) -> list[str]:
    """Split at the commas that stand outside brackets and quotes."""
    values, depth = [""], 0
    for token in re.findall(r"""'[^']*'|"[^"]*"|.""", text, re.DOTALL):
        depth += (token in "[{") - (token in "]}")
        if token == "," and not depth:
            values.append("")
        else:
            values[-1] += token
    values = [value.strip() for value in values]
    if len(values) > 1 and not all(values):
        raise InputError(f"{text} has an empty value")
    return list(dict.fromkeys(values))
