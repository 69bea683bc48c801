"""The data of the episode viewer and of each skill's history.

A short index is plain JSON. The texts are gzipped in chunks that the page unpacks only when they are
read or searched, which is what lets a page with gigabytes of runs behind it open at once.
"""

import base64
import difflib
import gzip
import json
from collections.abc import Iterator, Sequence
from typing import Any

from skillos.llm.prompt import cut_middle
from skillos.report.view import View
from skillos.skills import Edit
from skillos.stream.records import Entry, Record

MAX_EPISODES = 20_000
MAX_CHARS = 20_000
CHUNK = 100

Block = tuple[str, str, str]
"""How to show a text, its title, and the text."""


def viewer(views: Sequence[View]) -> dict[str, Any] | None:
    groups: dict[str, int] = {}
    index: list[tuple] = []
    skills: list[dict[str, Any]] = []
    details: list[Record] = []
    for view in views:
        for stream in view.streams(MAX_EPISODES // len(views)):
            group = groups.setdefault(_group(view, stream[0], len(views) > 1), len(groups))
            where = f"step {stream[0].step}, " * (stream[0].phase != "test") + f"stream {stream[0].stream}"
            records = [entry.record for entry in stream]
            skills += [{**skill, "group": group, "where": where} for skill in _histories(records, len(index))]
            index += [
                (group, f"{where}, task {r.position + 1}", r.success, r.task.text[:120]) for r in records
            ]
            details += records
    data = {"groups": list(groups), "episodes": index, "skills": skills, "chunk": CHUNK}
    chunks = [_packed(details[first : first + CHUNK]) for first in range(0, len(details), CHUNK)]
    return {"data": data, "chunks": chunks, "of": sum(view.size for view in views)} if index else None


def _group(view: View, entry: Entry, several_runs: bool) -> str:
    parts = [str(view.path)] * several_runs + [entry.phase] * (view.command != "eval")
    parts += [entry.env] * bool(view.config.eval.envs) + [entry.executor] * bool(view.config.eval.executors)
    return " / ".join([*parts, entry.method])


def _histories(records: Sequence[Record], first: int) -> list[dict[str, Any]]:
    """Each skill of a stream through its renames, with its edits as (episode, number of the edit)."""
    every: list[dict[str, Any]] = []
    named: dict[str, dict[str, Any]] = {}

    def new() -> dict[str, Any]:
        every.append({"edits": [], "uses": 0, "wins": 0})
        return every[-1]

    for episode, record in enumerate(records, first):
        for skill in record.context.skills:
            history = named[skill.name] = named.get(skill.name) or new()
            history["uses"] += 1
            history["wins"] += bool(record.success)
        for number, edit in enumerate(record.lesson.edits):
            if shown := edit.after or edit.before:
                history = (edit.before and named.pop(edit.before.name, None)) or new()
                history |= {"name": shown.name, "about": shown.description[:120], "deleted": not edit.after}
                history["edits"].append((episode, number))
                named[shown.name] = history
    return [history for history in every if history["edits"]]


def _packed(records: Sequence[Record]) -> str:
    episodes = [
        [
            [(kind, title, cut_middle(text, MAX_CHARS)) for kind, title, text in blocks if text]
            for blocks in (_story(record), map(_edit, record.lesson.edits))
        ]
        for record in records
    ]
    return base64.b64encode(gzip.compress(json.dumps(episodes).encode(), compresslevel=3, mtime=0)).decode()


def _story(record: Record) -> Iterator[Block]:
    yield "text", f"Task {record.task.id} {record.task.family}", record.task.text
    yield "fault", "Missing", record.fault or ""
    yield "text", f"Recalled: {', '.join(skill.name for skill in record.context.skills)}", record.context.text
    if episode := record.episode:
        yield "text", "Observation", "" if episode.start == record.task.text else episode.start
        for number, turn in enumerate(episode.turns, start=1):
            yield "text", f"Reply {number}", "" if turn.reply == turn.action else turn.reply
            yield "action", f"Action {number}", "(none could be read)" if turn.action is None else turn.action
            yield "text", "Observation", turn.observation
    if verdict := record.verdict:
        ruling = ("success" if verdict.success else "failure") if verdict.readable else "no verdict"
        yield "text", "Judge", f"{ruling}\n{verdict.rationale}".strip()
    if record.lesson.reply:
        yield "text", "Curator", record.lesson.reply.text


def _edit(edit: Edit) -> Block:
    if edit.error:
        return "fault", f"Invalid call {edit.tool}", edit.error
    before, after = (
        cut_middle(skill.text, MAX_CHARS).splitlines() if skill else [] for skill in (edit.before, edit.after)
    )
    lines = list(difflib.unified_diff(before, after, lineterm="", n=len(before)))[3:]
    return "diff", edit.tool, "\n".join(lines) or " (changed in a part too long to show)"
