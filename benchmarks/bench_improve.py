"""`improve` on Banking77's messages.

    python benchmarks/bench_improve.py idle|planted|gepa|wide banking77/train.csv [--runs N]
    python benchmarks/bench_improve.py real banking77/train.csv [KEY=VALUE ...] [--out FOLDER]

The first four are simulations, with scripted models:
idle     How often it claims a gain when the writer's edits mean nothing.
planted  The shares of wrong and of right skills that it removes.
gepa     Held-out success against the episodes of the search, beside the real `gepa` package.
wide     The same with 30 categories, five skills in a prompt, and an executor that ignores irrelevant rules.

real     The last of these, once, with the models of `recipe=ranking`. Work in --out is reused.
"""

import argparse
import asyncio
import json
from functools import partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from unittest.mock import patch

from scripted_routing import rule

from skillos import SkillRepo, envs, methods
from skillos.agents.executor import make_executor
from skillos.config import Config
from skillos.config.load import load
from skillos.core import seeds
from skillos.core.concurrency import together
from skillos.core.progress import console
from skillos.envs.routing import TEAMS
from skillos.evaluate import stats
from skillos.evaluate.results import Summary
from skillos.evaluate.run import evaluate
from skillos.llm import usage
from skillos.llm.roles import Models
from skillos.methods import Kit, offline
from skillos.methods.document import as_skills
from skillos.methods.improve import kept_in
from skillos.stream.call_cache import CachedExecutor, CallCache

BUDGETS = (100, 200, 400, 800, 1200)
GEPA = {"batch": 16, "val_tasks": 50}
"""The best of ten pairs, from 3 to 64 and from 20 to 100, on seeds 1000 to 1007."""
WIDE = {
    "categories": 30,
    "retrieval": {"k": 5},
    "executor": {"agent": {"_target_": "scripted_routing.Discerning"}},
}
FIRST_PAGE = "One rule for each team, in this form:\nMarch power bill paid: Send to team utility_costs."


def settings(path, seed, categories=8, **sections):
    env = {"name": "routing", "path": path, "split_by": "message", "categories": categories, "seed": seed}
    return Config.parse(
        {
            "seed": seed,
            "env": env,
            "executor": {"agent": {"_target_": "scripted_routing.Executor"}},
            "curator": {"prompt": "curator_brief", "custom": {"_target_": "scripted_routing.Writer"}},
            "builder": {"custom": {"_target_": "scripted_routing.PageWriter"}},
            "retrieval": {"k": 1},
            **sections,
        }
    )


def right_rules(env, per_category):
    """Of the first training messages of each category."""
    families = {task.family: [] for task in env.tasks("train")}
    for task in env.tasks("train"):
        families[task.family].append(task)
    tasks = [task for family in families.values() for task in family[:per_category]]
    return {task: rule(f"rule-{task.id}", task.text, env.solution(task)[0]) for task in tasks}


def idle_writer():
    return {"prompt": "curator_brief", "custom": {"_target_": "scripted_routing.Writer", "idle": True}}


async def idle(path, seed, folder):
    SkillRepo(right_rules(envs.make(**settings(path, seed).env), 1).values()).save(old := folder / "old")
    config = settings(
        path,
        seed,
        run={"dir": folder / "run"},
        curator=idle_writer(),
        methods=["improve"],
        method={"improve": {"library": old, "steps": 8, "pool": 64}},
        eval={"libraries": {"old": old}, "control": "fixed:old", "seeds": 1},
    )
    run = await evaluate(config)
    summary = Summary.model_validate_json(run.summary.read_text())
    [test] = [c for c in summary.comparisons if (c.method, c.control) == ("improve", "fixed:old")]
    kept = kept_in(next(run.path.glob("libraries/*/*/improve")))
    return {"claims a gain": test.significant and test.difference > 0, "keeps an edit": bool(kept)}


async def planted(path, seed, folder):
    """Each category has three right skills and one that names another team."""
    env = envs.make(**settings(path, seed).env)
    rules, rng = right_rules(env, 4), seeds.rng(seed)
    wrong = list(rules)[::4]
    for task in wrong:
        team = rng.choice([team for team in TEAMS if team not in env.solution(task)])
        rules[task] = rule(rules[task].name, task.text, team)
    SkillRepo(rules.values()).save(old := folder / "old")
    keys = {"improve": {"library": old, "proposals": 1}}
    config = settings(path, seed, method=keys, eval={"build_episodes": 1000})
    method, _ = await built("improve", env, Models(config), folder / "search")
    gone = {task: skill.name not in method.repository() for task, skill in rules.items()}
    return {
        "wrong removed": fmean(gone[task] for task in wrong),
        "right removed": fmean(gone[task] for task in rules if task not in wrong),
    }


async def beside_gepa(gepa_keys, sections, path, seed, folder):
    keys = {"improve": {"steps": 1000}, "gepa": {"iterations": 1000, **gepa_keys}}
    limits = {"eval": {"build_episodes": BUDGETS[-1]}, "library": {"max_tokens": 1000}}
    return await curves(settings(path, seed, method=keys, **limits, **sections), BUDGETS, folder)


async def curves(config, budgets, folder):
    """For each search, the test success of the library that it had within each budget of episodes."""
    found, env = {}, envs.make(**config.env)
    async with Models(config) as models:
        executor = CachedExecutor(make_executor(env, models), CallCache(folder / "test.jsonl"))
        for name in ("improve", "gepa"):
            method, history = await built(name, env, models, folder / name)
            for budget in budgets:
                _, tokens, method.skills = [state for state in history if state[0] <= budget][-1]
                attempts = [(t, await method.recall(t, 0), seeds.derive(t.id)) for t in env.tasks("test")]
                episodes = await together(executor.run(*attempt) for attempt in attempts)
                found[f"{name}: success after {budget}"] = offline.success(episodes)
            found[f"{name}: writer's tokens"] = tokens
    return found


async def built(name, env, models, folder):
    """The method, and after each round its episodes, its writer's tokens and its skills."""
    method, history, end_round = methods.make(name, Kit.of(env, models)), [], offline.BuildContext.end_round
    spent = (0, 0)

    def noted(build, *args):
        nonlocal spent
        history.append((*spent, method.skills))  # a round's library is adopted after it is recorded
        end_round(build, *args)
        writers = {role: used for role, used in build.spending.meter.items() if role != "executor"}
        spent = build.spending.episodes, usage.tokens(writers)

    with patch.object(offline.BuildContext, "end_round", noted):
        await offline.prepare(method, env, make_executor(env, models), folder, models.config.seed)
    return method, [*history, (*spent, method.skills)]


def real(path, overrides, folder):
    """Both writers are shown the form of a rule: ours by its prompt, and GEPA's by its first page."""
    SkillRepo(as_skills(FIRST_PAGE)).save(page := folder / "first-page")
    ours = ["curator.prompt=routing/curator", "curator.constrained=true", "curator.max_prompt_tokens=1024"]
    ours += ["method.improve.proposals=2", "eval.build_tokens=150000", "builder.max_tokens=384"]
    settings = ["recipe=ranking", f"env.path={path}", *ours, f"method.gepa.library={page}"]
    config = load(Config, [*settings, *overrides])
    budgets = [config.eval.build_episodes * thirds // 3 for thirds in (1, 2, 3)]
    for key, value in asyncio.run(curves(config, budgets, folder)).items():
        print(f"{key}: {round(value, 3)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["idle", "planted", "gepa", "wide", "real"])
    parser.add_argument("path")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--out", type=Path, default=Path("runs/bench_improve"))
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0, help="settings were chosen from seed 1000 on")
    parser.add_argument("--gepa", type=json.loads, default=GEPA, help="keys of method.gepa, as JSON")
    args = parser.parse_args()
    if args.part == "real":
        real(args.path, args.overrides, args.out)
        return
    console.quiet, rows = True, []
    parts = {"idle": idle, "planted": planted}
    parts |= {"gepa": partial(beside_gepa, args.gepa, {}), "wide": partial(beside_gepa, args.gepa, WIDE)}
    for seed in range(args.first_seed, args.first_seed + args.runs):
        with TemporaryDirectory() as folder:
            rows.append(asyncio.run(parts[args.part](args.path, seed, Path(folder))))
    for key in rows[0]:
        estimate = stats.over_streams([float(row[key]) for row in rows], range(len(rows)))
        print(f"{key}: {estimate.mean:.3f} ± {estimate.margin():.3f}")


if __name__ == "__main__":
    main()
