"""Where ASSAY's skills come from: a folder or another method, and the benchmark's templates."""

from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from skillos import methods, seeds
from skillos.agents import Context, Episode
from skillos.agents.judges import make_judge
from skillos.envs import Task
from skillos.errors import Fault, Stopped
from skillos.files import read_text
from skillos.methods.assay.settings import Keys
from skillos.methods.loop import Loop
from skillos.methods.skillos import SkillOS
from skillos.methods.workshop import Prepared, Workshop
from skillos.progress import progress
from skillos.skills import Skill

TEMPLATES = Path(__file__).with_name("templates.yaml")


def templates(prompts: str) -> list[Skill]:
    """For the environments that use this folder of prompts, or else the generic ones."""
    shipped = yaml.safe_load(read_text(TEMPLATES))
    chosen = shipped.get(prompts, shipped["generic"])
    return [Skill.create(f"tpl-{name}", fields["when"], fields["do"]) for name, fields in chosen.items()]


async def built(keys: Keys, shop: Workshop) -> list[Skill]:
    """The library of the method `keys.base`, which is also left in `base/`."""
    method = methods.make(keys.base, shop.kit)
    inner = replace(shop, folder=shop.folder / "base")
    if isinstance(method, Prepared):
        repo = await method.prepare(inner)
    else:
        assert isinstance(method, SkillOS)
        await _curate(method, shop, keys.base_tasks)
        repo = method.repo
    inner.finish(repo)
    return list(repo)


@dataclass
class _AsBefore:
    """The measurements rest on a library curated without its missing tasks, so a resume goes without too."""

    shop: Workshop

    async def run(self, task: Task, context: Context, seed: int) -> Episode:
        if ("missing", task.id) in self.shop.memo:
            raise Fault("it was missing when the library was first curated")
        return await self.shop.executor.run(task, context, seed)


async def _curate(method: SkillOS, shop: Workshop, count: int) -> None:
    config, tasks = shop.kit.config, shop.train[:count]
    judge, seed = make_judge(shop.kit.prompts, shop.kit.models), seeds.derive(shop.seed, "base")
    loop = Loop(method, _AsBefore(shop), judge, seed, seed, config.eval.batch, config.run.retries)
    missing: list[Task] = []
    with progress("assay: curating", len(tasks)) as advance:
        async for record in loop.run(tasks):
            advance()
            if record.fault:
                missing.append(record.task)
            if len(missing) > config.run.max_missing * len(tasks):
                raise Stopped(
                    f"assay: {len(missing)} of {len(tasks)} training tasks are missing: {record.fault}"
                )
            shop.counts.update(
                episodes=1,
                missing=int(bool(record.fault)),
                replies=int(not record.fault),
                malformed=record.lesson.malformed,
            )
    for task in missing:
        shop.memo.note(("missing", task.id))
