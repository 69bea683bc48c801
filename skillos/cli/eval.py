"""usage: skillos eval [recipe=NAME] [env=NAME] [methods=[NAME,...]] [curator=RUN_OR_MODEL] [KEY=VALUE ...]

Compare methods on the same tasks, always beside a fresh run with no memory.
The same command resumes a run that was stopped. On routing, the default recipe is quickstart.

With run.dir, more eval.seeds or methods play only what is new.

Methods that learn after each task: skillos, reasoningbank, memp, memrl, briefing.
Methods that build a library first: improve, gepa, skillopt, ace, wikiskill, skillx, assay.
Controls: none, fixed, shuffled, copied, episodes, failures, first, ceiling.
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
    from skillos.api import evaluation_config

    return evaluation_config(args)


def main(args: list[str]) -> None:
    from skillos import api
    from skillos.core.progress import console
    from skillos.evaluate.loss_check import objections

    run = api.evaluate(overrides=args)
    if run.config.eval.fail_on_loss and (reasons := objections(run.summary)):
        console.print(*reasons, sep="\n")
        raise SystemExit(3)
