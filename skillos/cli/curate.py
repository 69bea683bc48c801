"""usage: skillos curate LOGS.jsonl ... curator=RUN_OR_MODEL [repo=DIR] [KEY=VALUE ...]

Build skills from logged conversations, in order: one JSON object a line, or one Claude Code session a file.
Each is curated once, however often the command is run. These keys say where things are in a line, as names
joined by dots:

  logs.messages=messages   the conversation, as your agent's library wrote it
  logs.success=success     true, false or a score (logs.threshold=1 succeeds); `judge` lets the judge decide
  logs.task=task           if absent, the user's first request

  skillos curate logs.jsonl curator=runs/mine repo=skills logs.messages=out.chat logs.success=out.reward
"""


def main(args: list[str]) -> None:
    import asyncio
    from pathlib import Path

    from skillos.cli.compose import compose_plain
    from skillos.config.serve import Curate
    from skillos.errors import InputError
    from skillos.serve.logs import curate

    files = [arg for arg in args if "=" not in arg or Path(arg).is_file()]
    if not files:
        raise InputError("give the logs to read: skillos curate LOGS.jsonl curator=... repo=DIR")
    config = Curate.parse(compose_plain([arg for arg in args if arg not in files]))
    asyncio.run(curate([Path(file) for file in files], config))
