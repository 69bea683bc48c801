"""What `skillos improve` adds to an evaluation: the new folder, its diff, and a plain word on the result."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from skillos import envs
from skillos.config import Config
from skillos.core.files import write_text
from skillos.errors import InputError
from skillos.evaluate.results import Summary, deciding_measure
from skillos.methods.improve import DEMONSTRATIONS, kept_in
from skillos.runs import RunFolder
from skillos.skills import SkillRepo
from skillos.skills.diff import diff
from skillos.stream.runner import library_folder
from skillos.stream.tasks import stream_of

METHOD, OLD = "improve", "old"
EPISODES = 500
"""The search's budget, unless `eval.build_episodes` or `eval.build_tokens` sets one."""
NOT_COPIED = (".git", ".skillos")
"""A served folder's journal holds conversations, and describes the old skills."""


def arguments(repo: Path) -> list[str]:
    """The settings of an evaluation that improves `repo`, and tests the result against it."""
    if not SkillRepo.load(repo, strict=True):
        return [f"methods=[{METHOD}]"]
    own = [f"method.{METHOD}.library={repo}", f"eval.libraries.{OLD}={repo}", f"eval.control=fixed:{OLD}"]
    return [f"methods=[{METHOD}]", *own]


def check(config: Config, run: RunFolder, repo: Path, out: Path) -> None:
    if METHOD not in config.methods or config.eval.envs or config.eval.executors or not config.eval.test:
        raise InputError(
            "improve makes and tests one library; for several, use `skillos eval methods=[improve]`"
        )
    for name, path in (("out", out), ("run.dir", run.path)):
        if path.resolve().is_relative_to(repo.resolve()):
            raise InputError(f"{name}={path} is inside repo={repo}, which is never changed; choose another")
    if run.path.resolve().is_relative_to(out.resolve()):
        raise InputError(f"run.dir={run.path} is inside out={out}, which gets only skills; choose another")
    if _is_taken(out) and not run.summary.exists():
        raise InputError(f"out={out} is not empty; choose a new folder")


def planned_work(config: Config) -> str:
    """The most that will be played, which is known before any model is asked."""
    env, limits = envs.make(**config.env), config.eval
    played = [task for number in range(limits.seeds) for task in stream_of(env, config, env.split, number)[0]]
    budgets = {"episodes": limits.build_episodes, "tokens": limits.build_tokens}
    search = " or ".join(f"{most:,} {unit}" for unit, most in budgets.items() if most)
    libraries = len({"none", *config.methods, *limits.libraries})
    test = f"{len(played):,} episodes on {len(set(played)):,} tasks with each of {libraries} libraries"
    return f"The search stops at {search}. The test plays {test}."


def write_folder(run: RunFolder, summary: Summary, repo: Path, out: Path) -> None:
    """Copy `repo` to `out` with the kept edits made, and leave `changes.diff` in the run folder."""
    searched = _searched(run, summary)
    edits = [edit for kept in kept_in(searched) for edit in kept.edits]
    old, new = SkillRepo.load(repo), SkillRepo.load(searched / "skills")
    names = sorted({skill.name for skill in (*old, *new)})
    write_text(run.path / "changes.diff", "".join(diff(old.get(name), new.get(name)) for name in names))
    if _is_taken(out):
        if list(SkillRepo.load(out)) != list(new):
            raise InputError(f"out={out} holds other skills than this run's; choose a new folder")
        return
    partial = out.resolve().with_name(f".{out.resolve().name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    # Links become copies, or an edit would be written through one into the user's own files.
    shutil.copytree(repo, partial, ignore=shutil.ignore_patterns(*NOT_COPIED), ignore_dangling_symlinks=True)
    copy = SkillRepo.load(partial)
    for edit in edits:  # one by one, so that a renamed skill takes its scripts along
        copy.change(edit.before, edit.after)
    copy.save(partial)
    partial.replace(out)


def conclusion(run: RunFolder, summary: Summary, out: Path) -> Iterator[str]:
    searched, measure = _searched(run, summary), deciding_measure(summary.results)
    kept = kept_in(searched)
    yield f"\nThe skills are in {out}, with {len(kept)} edits kept. The diff is {run.path / 'changes.diff'}"
    if not kept:
        yield "No edit beat leaving the skills as they were."
        return
    tests = [test for test in summary.deciding if (test.method, test.control) == (METHOD, summary.control)]
    for test in tests:
        scale, unit = (1, "in log-probability") if measure == "replay" else (100, "points")
        size, low, high = (f"{scale * value:+.2f}" for value in (test.difference, test.ci_low, test.ci_high))
        verdict = "better" if test.difference > 0 else "WORSE: keep the old ones"
        verdict = verdict if test.significant else "not shown to differ from the old"
        yield f"On tasks that the search never saw, the new skills are {verdict}."
        yield f"{measure.title()}: {size} {unit}, with a 95% interval of {low} to {high}."
    if measure != "success":
        yield "No task was played, so that is only a proxy. `skillos serve` can compare the folders live."
    yield f"To start a small curator from these edits: train.warm_start.path={searched / DEMONSTRATIONS}"


def _searched(run: RunFolder, summary: Summary) -> Path:
    return library_folder(run.path, next(row.arm for row in summary.results if row.method == METHOD))


def _is_taken(out: Path) -> bool:
    return out.is_file() or any(out.glob("*"))
