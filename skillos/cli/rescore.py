"""usage: skillos rescore RUN [run.dir=NEW] [KEY=VALUE ...]

Grade, judge or weight a run's saved episodes again, into a new run. The executor plays nothing.
For a training run it also shows which reward weights would have changed the advantages.

  skillos rescore runs/mine                           (after an answer key was corrected)
  skillos rescore runs/mine env.grader=math
  skillos rescore runs/mine judge.model=Qwen/Qwen3-32B judge.base_url=http://127.0.0.1:8000/v1
  skillos rescore runs/mine rewards.compression=0.2
"""


def main(args: list[str]) -> None:
    from skillos import api
    from skillos.errors import InputError

    if not args or "=" in args[0]:
        raise InputError("name a run folder: skillos rescore RUN [KEY=VALUE ...]")
    api.rescore(args[0], args[1:])
