"""Build skills from conversations that an agent has already logged."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from skillos.config.serve import Curate, Logs
from skillos.conversations import first_mistake
from skillos.errors import Fault, InputError, Stopped, suggestion
from skillos.llm.roles import Models
from skillos.progress import console, progress
from skillos.serve.conversation import Report
from skillos.serve.curation import Curation
from skillos.serve.library import Library
from skillos.serve.roles import with_roles
from skillos.tables import json_rows

log = logging.getLogger(__name__)

_OUTCOME: TypeAdapter[float | bool] = TypeAdapter(FiniteFloat | bool)


async def curate(files: Sequence[Path], config: Curate) -> None:
    config = with_roles(config)
    reports = dict(_with_ids([report for file in files for report in read_logs(file, config.logs)]))
    with Library.open(config.repo, write=True) as library:
        journal = library.journal
        async with Models(config) as models:
            curation = Curation(library, models)
            new = [id for id in reports if journal.is_new(id)]
            with journal.db:
                for id in new:
                    journal.enqueue(id, reports[id])
            await _drain(curation)
        edits = Counter(not change.error for id in reports for change in journal.changes_by(id))
        console.print(
            f"{len(reports):,} episodes ({len(new):,} new): {edits[True]:,} edits,"
            f" {edits[False]:,} bad calls. {config.repo} holds {len(library.folder.repo):,} skills."
        )
        # Not only the new ones, since an earlier run may have left some queued. Erased ones have no report.
        if failed := [p for p in map(library.episode, reports) if p.status == "failed" and p.report]:
            raise Fault(f"{len(failed):,} episodes failed; the same command tries again: {failed[0].error}")


def read_logs(file: Path, keys: Logs) -> list[Report]:
    """Every line is checked before any is curated, so a mistake in the file or in `keys` changes nothing."""
    if not (rows := list(json_rows(file))):
        raise InputError(f"{file} is empty")
    for key, path in keys.model_dump(exclude={"threshold"}, exclude_none=True).items():
        if all(_at(row, path) is None for _, row in rows):
            found = list(_paths(rows[0][1]))
            shown = ", ".join(found)[:400] + suggestion(path, found)
            raise InputError(f"{file}: no line has logs.{key}={path}; the first has: {shown}")
    reports = []
    for place, row in rows:
        if not (messages := _at(row, keys.messages)):  # as loggers leave it when a task crashes
            log.warning("skipped %s: it has no %s", place, keys.messages)
            continue
        success = _success(_at(row, keys.success or "success"), keys.threshold, place)
        try:
            fields = {"messages": messages, "task": _at(row, keys.task or "task"), "success": success}
            reports.append(Report.model_validate(fields))
        except ValidationError as error:
            raise InputError(f"{place}: {first_mistake(error.errors())}") from None
    return reports


async def _drain(curation: Curation) -> None:
    with progress("curating", curation.library.journal.count("queued")) as advance:
        try:
            while await curation.step():
                advance()
        except Fault as fault:
            raise Stopped(str(fault).rstrip(".")) from None


def _with_ids(reports: list[Report]) -> Iterator[tuple[str, str]]:
    """Named by content, not by line, so a log that has grown or moved is not curated again from its start."""
    seen: Counter[str] = Counter()
    for report in reports:
        text = report.model_dump_json(exclude_defaults=True)
        digest = hashlib.sha256(report.model_dump_json(exclude_defaults=True, exclude={"success"}).encode())
        seen[name := f"log-{digest.hexdigest()[:16]}"] += 1
        yield f"{name}-{seen[name]}", text


def _success(value: Any, threshold: float, place: str) -> bool | None:
    if value is None or value == "":
        return None
    try:
        outcome = _OUTCOME.validate_python(value.strip() if isinstance(value, str) else value)
    except ValidationError:
        raise InputError(f"{place}: the outcome {value!r:.80} is not true, false or a score") from None
    return outcome if isinstance(outcome, bool) else outcome >= threshold


def _at(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _paths(row: dict[str, Any], depth: int = 4) -> Iterator[str]:
    for key, value in row.items():
        if isinstance(value, dict) and depth:
            yield from (f"{key}.{path}" for path in _paths(value, depth - 1))
        else:
            yield key
