"""Find in the first minute what would otherwise end a run on its second day."""

import shutil
from collections.abc import Sequence
from functools import partial

from skillos import envs, needs
from skillos.config import Config, role_key
from skillos.core.progress import console
from skillos.doctor import estimate, forecast
from skillos.doctor.forecast import Lengths
from skillos.errors import Fault, InputError, unknown
from skillos.evaluate.run import planned
from skillos.grouping import Groups
from skillos.launch import gpu_memory, placement, servers
from skillos.launch.paper import BASELINES, Table
from skillos.launch.shape import Shape
from skillos.llm.remote import RemoteModel
from skillos.llm.roles import Models
from skillos.llm.tokens import model_file
from skillos.runs import RunFolder
from skillos.train import checks, verl_backend
from skillos.train.session import check_resume


class Caution(str):
    """A finding that does not stop a run."""

    verdict = "warn"


class Unchecked(str):
    """What the doctor could not check, and so does not call `ok`."""

    verdict = "skip"


async def examine(
    config: Config, episodes: bool, training: bool = True, others: Sequence[Config] = ()
) -> None:
    """Check a run and say what it will cost. `others` are the further runs of a sweep."""
    failed = await _check(config, training)
    lengths = Lengths.assumed(config)
    if episodes and not failed:
        sample = await estimate.play_sample(config, training)
        for caution in sample.cautions():
            show("warn", "episodes", caution)
        console.print("", *estimate.describe(config, sample, 1 + len(others)), sep="\n")
        lengths = Lengths.measured(sample.grown)
    if not failed.keys() & {"data", "settings"}:  # a server that is down does not change the plan
        await _forecast([config, *others], training, lengths)
    _conclude(failed)


async def examine_table(table: Table) -> None:
    """The same for `skillos paper`, whose jobs start their own servers."""
    configs = [point.config for point in table.sweep.points]
    roles = {served.role for served in servers.wanted(configs[0], training=True)}
    local = {role: configs[0].section(role).model_copy(update={"base_url": None}) for role in roles}
    failed = await _check(configs[0], True, models_of=configs[0].model_copy(update=local))
    if not failed.keys() & {"data", "settings"}:
        await _forecast(configs, True, Lengths.assumed(configs[0]), table.test_config)
    _conclude(failed)


async def _check(config: Config, training: bool, models_of: Config | None = None) -> dict[str, str]:
    """Print one line per check, and return the failures by check. One that fails does not stop the rest."""
    steps = {"data": _data, "settings": _settings} if training else {"settings": _evaluation}
    if training and config.backend == "verl":
        steps["verl"] = _verl
    checks = {name: partial(step, config) for name, step in steps.items()}
    checks |= {
        role: partial(_model, models_of or config, role) for role in needs.needed_roles(config, training)
    }
    if training:
        checks |= {"memory": partial(_memory, config), "disk": partial(_disk, config)}
        checks["folder"] = partial(_folder, config)
    failed: dict[str, str] = {}
    for name, check in checks.items():
        try:
            finding = await check()
            show(getattr(finding, "verdict", "ok"), name, finding)
        except (InputError, Fault) as error:
            same = [other for other, message in failed.items() if message == str(error)]
            show("FAIL", name, f"as for {same[0]}" if same else str(error))
            failed[name] = str(error)
    return failed


def _conclude(failed: dict[str, str]) -> None:
    if failed:
        raise InputError(f"the run would fail: {next(iter(failed.values()))}")


async def _forecast(
    configs: Sequence[Config], training: bool, lengths: Lengths, test: Config | None = None
) -> None:
    """Every run is taken to have the first one's work. `test` is an evaluation that follows them all."""
    works, tasks = await estimate.planned_work(configs[0], training)
    jobs = [job for config in configs if works and (job := forecast.job(config, works, lengths, training))]
    last, rivals = None, max(1, sum(work.name.startswith("test") for work in works) - (not training))
    if test:
        works, tasks = await estimate.planned_work(test, False)
        last, rivals = forecast.job(test, works, lengths, False), BASELINES
    elif training and not configs[0].train.test:
        show("", "the test", "train.test=false leaves it to a job of its own, which is not counted here")
    console.print()
    for line in forecast.describe(jobs, last, lengths) if jobs else ():
        console.print(line)
    if any(work.name.startswith("test") for work in works):
        console.print(*forecast.power((test or configs[0]).eval.seeds, tasks, rivals), sep="\n")


def show(verdict: str, name: str, finding: str) -> None:
    console.print(f"{verdict:5}{name:15}{finding}")


async def _data(config: Config) -> str:
    async with envs.make(**config.env) as env:
        names = ["train", "val", env.split] if config.train.validate_every else ["train", env.split]
        splits = {split: env.tasks(split) for split in names}
        groups = Groups(splits["train"], config.grouping, config.seed)
        if env.playable:
            env.connect(Models(config))
            async with env.play(splits["train"][0], 0) as game:
                await game.reset()
    found = ", ".join(f"{len(tasks):,} {split}" for split, tasks in splits.items()) + " tasks"
    if env.playable:
        found += "; a game starts"
    if groups.left_out:
        return Caution(f"{found}; {groups.left_out:,} are in families too small for a group")
    return found


async def _settings(config: Config) -> str:
    checks.check(config)
    return f"{config.train.steps} steps with {config.backend}, groups by {config.grouping.by}"


async def _verl(config: Config) -> str:
    """Apart from the settings, so that a laptop without verl is still told what the job will cost."""
    try:
        verl_backend.check(config)
    except ModuleNotFoundError as error:
        raise InputError(f"{error.name} is missing; see Install in docs/cluster.md") from None
    return "it accepts the settings, and its engine is installed"


async def _evaluation(config: Config) -> str:
    async with planned(config) as evaluation:
        evaluation.run.check_claim(evaluation.config, "eval", evaluation.made_from)
        return f"{len(evaluation.jobs)} rows with {sum(job.tasks for job in evaluation.jobs):,} tasks in all"


async def _folder(config: Config) -> str:
    run = RunFolder.of(config, "train")
    check_resume(run, config, envs.make(**config.env))
    return f"{run.path} {'resumes' if run.config_file.exists() else 'is new'}"


async def _model(config: Config, role: str) -> str:
    settings = config.role(role)
    if settings.custom:
        return Unchecked("your own model; only the episodes try it")
    if settings.base_url and not (role == "curator" and config.backend == "verl"):
        place, contexts = await _served(config, role)
    elif shape := Shape.of(settings.model):
        place, contexts = f"{shape.parameters / 1e9:.2g}B parameters by its config.json", [shape.positions]
    elif settings.model == "tiny" or model_file(str(settings.model), "config.json"):
        place, contexts = "to be loaded by the run", []
    else:
        raise InputError(
            f"{role_key(role)}.model={settings.model} is no model folder, and the hub does not give it"
        )
    found, needed = f"{settings.model}, {place}", servers.context(settings)
    context = min(filter(None, contexts), default=None)
    if context is None:
        return Unchecked(f"{found}; its context is unknown, and {needed:,} tokens are needed")
    if context >= needed:
        return f"{found}; context {context:,}, {needed:,} needed"
    problem = (
        f"{found}: its context of {context:,} is below {role_key(role)}.max_prompt_tokens + max_tokens,"
        f" {needed:,}"
    )
    if role == "curator":  # its prompts are cut to its own budget, and one that overflows teaches nothing
        raise InputError(problem)
    return Caution(f"{problem}, so a long episode may overflow")


async def _served(config: Config, role: str) -> tuple[str, list[int | None]]:
    settings = config.role(role)
    model = RemoteModel(settings.model_copy(update={"retries": 0, "timeout": min(60, settings.timeout)}))
    try:
        served = await model.served()
    except Fault as fault:
        hint = "; `skillos launch doctor` starts the servers first" if config.launch.servers else ""
        raise Fault(f"{fault}{hint}") from None
    finally:
        await model.close()
    contexts = []
    for url, listed in served.items():
        listed = {
            name.removeprefix("models/"): context for name, context in listed.items()
        } | listed  # Gemini
        if settings.model not in listed:
            raise InputError(f"{url}: {unknown('model', str(settings.model), listed)}")
        contexts.append(listed[settings.model] or settings.context)
    return f"at {', '.join(served)}", contexts


async def _memory(config: Config) -> str:
    gpus = placement.gpus()
    count = config.verl.nodes * config.verl.gpus_per_node if config.backend == "verl" else len(gpus)
    needs = gpu_memory.needs(config, count)
    if not needs:
        return Unchecked("the sizes of these models are unknown")
    found = "at least " + ", ".join(f"{need.gib:.1f} GiB for {need.who}" for need in needs)
    if not (card := min(gpus.values(), default=0)):
        return Unchecked(f"no GPU here; {found}")
    gpu_memory.check(needs, card)
    found += f", on GPUs of {card:.0f} GiB"
    if unknown_needs := gpu_memory.left_out(config):
        return Unchecked(f"{found}; not estimated: {', '.join(unknown_needs)}")
    return found


async def _disk(config: Config) -> str:
    needed = gpu_memory.checkpoints(config)
    if needed is None:
        return Unchecked("the size of the curator's model is unknown")
    run = RunFolder.of(config, "train").path.resolve()
    folder = next(folder for folder in (run, *run.parents) if folder.exists())
    free = shutil.disk_usage(folder).free / gpu_memory.GIB
    found = f"checkpoints take up to {needed:,.1f} GiB, and {folder} has {free:,.1f} free"
    return found if needed <= free else Caution(found)  # a run that resumes has part of it already
