"""The CPU time that replay or `act=choose` costs vLLM's one API process, beside an earlier release's.

    python benchmarks/bench_served_replay.py DATA URL PID [--release CHECKOUT] [--choose TURNS]

URL is a vLLM server with the model of `recipe=procedures`, and PID its API process. As in a training step,
each ALFWorld solution is replayed with several skills. The scores are also compared with this process's own.
With --choose the executor plays that many turns of each game instead, and its actions are compared.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
from itertools import chain
from pathlib import Path

import psutil

from skillos import SkillRepo, envs
from skillos.agents import Context
from skillos.agents.executor import make_executor
from skillos.agents.replay import Replayer
from skillos.config import Config
from skillos.config.load import load
from skillos.llm.roles import Models

HERE = Path(__file__).parents[1]


async def measured(args: argparse.Namespace) -> dict:
    served = [] if args.side == "local" else [f"executor.base_url={args.url}"]
    playing = ["executor.plays=true", f"executor.max_turns={args.choose}"] if args.choose else []
    config = load(Config, ["recipe=procedures", f"env.path={args.data}", *served, *playing, *args.settings])
    skills = list(SkillRepo.load(HERE / "examples/alfworld-procedures"))[: args.skills]
    async with envs.make(**config.env) as env, Models(config) as models:
        replayer, tasks = Replayer(env, models), env.stream("valid_seen", 0)[: args.tasks]
        for task in tasks:
            await replayer.solution(task)

        async def trial(task: envs.Task, context: Context) -> float | list[str]:
            if args.choose:
                return list((await make_executor(env, models).run(task, context, 0)).actions)
            return (await replayer(task, context)).logprob

        server = psutil.Process(args.pid)
        before = sum(server.cpu_times()[:2])
        found = await asyncio.gather(*(trial(t, Context.of([s])) for t in tasks for s in skills))
    return {"api_seconds": round(sum(server.cpu_times()[:2]) - before, 2), "found": found}


def agreement(served: list, local: list, chose: bool) -> str:
    if chose:
        same = [one == other for one, other in zip(chain(*served), chain(*local), strict=True)]
        return f"{sum(same)} of {len(same)} actions are the same"
    gap = max(abs(one - other) for one, other in zip(served, local, strict=True))
    return f"scores differ by at most {gap:.3f} nats"


def side(name: str, checkout: Path) -> dict:
    command = [sys.executable, __file__, *sys.argv[1:], f"--side={name}"]
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(checkout)}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("url")
    parser.add_argument("pid", type=int)
    parser.add_argument("settings", nargs="*", help="KEY=VALUE, such as another executor.prompt")
    parser.add_argument("--release", type=Path)
    parser.add_argument("--tasks", type=int, default=2)
    parser.add_argument("--skills", type=int, default=3)
    parser.add_argument("--choose", type=int, metavar="TURNS")
    parser.add_argument("--side", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side:
        return print(json.dumps(asyncio.run(measured(args))))
    local = side("local", HERE)["found"]
    for name, checkout in {"ours": HERE, "release": args.release}.items():
        if checkout:
            found = side(name, checkout)
            agrees = agreement(found["found"], local, bool(args.choose))
            print(f"{name}: {found['api_seconds']} CPU seconds; {agrees}", flush=True)
    return None


if __name__ == "__main__":
    main()
