"""usage: skillos eval [recipe=NAME] [env=NAME] [methods=[NAME,...]] [curator=RUN_OR_MODEL] [KEY=VALUE ...]

Compare methods on the same tasks, always beside a fresh run with no memory.
The same command resumes a run that was stopped. On routing, the default recipe is quickstart.

Methods: none, skillos, reasoningbank, memp, briefing, skillx, assay, wikiskill, fixed, shuffled.
A curator is a run folder, a checkpoint, an export, a hub id, or a name at curator.base_url.

  skillos eval methods=[skillos,shuffled,memp] curator=runs/mine
  skillos eval methods=[fixed] method.fixed.library=my-skills eval.seeds=5
  skillos eval methods=[skillx] eval.test=false
  skillos eval env=aime24 eval.envs=[aime25] executor=Qwen/Qwen3-8B executor.base_url=http://127.0.0.1:8000/v1
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from skillos.config import Config


def configure(args: list[str]) -> "Config":
    from skillos.cli.compose import compose_eval

    return compose_eval(args)


def main(args: list[str]) -> None:
    import asyncio

    from skillos.config import Config
    from skillos.evaluate.plan import curator_label, varied
    from skillos.evaluate.run import evaluate
    from skillos.train.curators import curator_settings, curator_step

    config = configure(args)
    further = {label: varied(config, "curator", label) for label in config.eval.curators}
    curated = {"skillos": config} | {curator_label(label): variant for label, variant in further.items()}
    steps = {label: curator_step(c.curator.model) for label, c in curated.items() if c.curator.model}
    data = config.plain() | {"curator": curator_settings(config).plain()}
    data["eval"]["curators"] = {label: curator_settings(c).plain() for label, c in further.items()}
    asyncio.run(evaluate(Config.parse(data), steps))
