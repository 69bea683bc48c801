"""usage: skillos launch train|eval|doctor [recipe=NAME] [KEY=VALUE ...]

Start the vLLM servers in launch.servers, wait until they are healthy, then run the command on the
GPUs that are left: under torchrun, or with verl on Ray. Everything stops when the command does.
It uses this machine's GPUs, or inside a Slurm job every node's.

  skillos launch train recipe=one_node
  skillos launch doctor recipe=one_gpu
  skillos launch eval recipe=alfworld curator=exported launch.servers.curator.replicas=2

Slurm jobs that run it are in the folder that this prints:

  skillos launch --jobs
"""

from skillos.errors import unknown

COMMANDS = ("train", "eval", "doctor")


def main(args: list[str]) -> None:
    from skillos.cli.compose import compose, compose_eval
    from skillos.envs import make
    from skillos.experiments import slurm
    from skillos.experiments.launch import launch
    from skillos.files import shipped
    from skillos.train import check, verl_backend

    command, *rest = args or [""]
    if command == "--jobs":
        print(shipped("slurm"))
        return
    if command not in COMMANDS:
        raise unknown("command to launch", command, COMMANDS)
    # Servers take minutes to start, so all that can be checked without them comes first.
    if command == "eval":
        config = compose_eval(rest)
        env = make(**config.env)
        env.tasks(env.split)
    else:
        config = compose([arg for arg in rest if arg != "--quick"], default_recipe="quickstart")
        check(config)
        if config.backend == "verl":
            verl_backend.check(config)
    with slurm.requeue_at_time_limit():
        if status := launch(config, command, rest):
            raise SystemExit(status if status > 0 else 128 - status)
