"""Claude Code's transcripts: Anthropic messages, among lines that only its own interface reads."""

import re
from collections.abc import Iterator
from typing import Any

_LOCAL = re.compile(r"\s*<(command-(name|message)|local-command-\w+|bash-(input|stdout|stderr))>")
_OPENINGS = ("summary", "file-history-snapshot")


def is_line(line: Any) -> bool:
    return isinstance(line, dict) and (_speaks(line) or _keeps_books(line))


def is_transcript(lines: list[Any]) -> bool:
    return any(isinstance(line, dict) and _speaks(line) for line in lines)


def messages(lines: list[Any]) -> Iterator[tuple[int, Any]]:
    """The main agent's messages, each with its place among the lines."""
    subagent_alone = all(_is_subagent(line) for line in lines if isinstance(line, dict) and _speaks(line))
    after_command = False
    for place, line in enumerate(lines):
        if not isinstance(line, dict) or "role" in line:
            yield place, line
        elif _is_subagent(line) and not subagent_alone:  # its report is the result of the call that began it
            continue
        elif _speaks(line):
            text = _opening_text(line["message"])
            local = line["type"] == "user" and bool(_LOCAL.match(text))
            # A line marked as meta is not the user's, unless it is what a slash command stands for.
            expansion = after_command and not text.startswith("Caveat:")
            if not local and (expansion or not line.get("isMeta")):
                yield place, {"role": line["type"], **line["message"]}
            after_command = local and "<command-name>" in text
        elif isinstance(typed := line.get("attachment"), dict) and typed.get("type") == "queued_command":
            yield place, {"role": "user", "content": typed.get("prompt")}  # typed while the agent worked


def _speaks(line: dict[str, Any]) -> bool:
    return line.get("type") in ("user", "assistant") and isinstance(line.get("message"), dict)


def _keeps_books(line: dict[str, Any]) -> bool:
    in_session = "sessionId" in line or ("session_id" in line and "subtype" in line)
    return line.get("type") in _OPENINGS or ("type" in line and in_session)


def _is_subagent(line: dict[str, Any]) -> bool:
    return bool(line.get("isSidechain") or line.get("parent_tool_use_id"))


def _opening_text(message: dict[str, Any]) -> str:
    content = message.get("content")
    if isinstance(content, list) and content and isinstance(content[0], dict):
        content = content[0].get("text")
    return content if isinstance(content, str) else ""
