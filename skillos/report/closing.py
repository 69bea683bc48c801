"""The last words of `skillos train`: what training changed, and what to try next."""

import shlex
from collections.abc import Iterable, Iterator

from skillos.config import Config
from skillos.stream.records import Entry, Record

ROWS = {"untrained": "Before GRPO", "trained": "After"}


def closing(entries: Iterable[Entry], config: Config, folder: str) -> Iterator[str]:
    written: dict[str, dict[tuple[int, int], Record]] = {row: {} for row in ROWS}
    for entry in entries:
        if entry.phase == "test" and entry.method in ROWS and _wrote(entry.record, config):
            written[entry.method][entry.stream, entry.record.position] = entry.record
    # The first task on which they differ, and not the one that flatters most.
    for place in sorted(written["untrained"].keys() & written["trained"].keys()):
        before, after = (written[row][place] for row in ROWS)
        if _wrote(before, config) != _wrote(after, config) and after.episode:
            yield f"\nOn one test task: {_short(after.task.text)}\n  {_short(after.episode.trajectory)}"
            yield from (
                f"  {title + ':':13}{_wrote(written[row][place], config)}" for row, title in ROWS.items()
            )
            break
    role = "briefer" if config.train.method == "briefing" else "curator"
    yield f"\nNext, put it beside an agent:\n  skillos serve {shlex.quote(f'{role}={folder}')} repo=skills"


def _wrote(record: Record, config: Config) -> str:
    if config.train.method == "briefing":
        return _short(record.context.text)
    return _short(" ".join(skill.body for skill in record.lesson.written))


def _short(text: str) -> str:
    return " ".join(text.split())[:200]
