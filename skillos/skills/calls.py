"""Find the thinking and the tool calls in a model's raw text."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from skillos.skills.written_json import read_value

MAX_REPLY_CHARS = 2_000_000
MAX_CALLS = 1_000

_ACTION = re.compile(r"<action>((?:(?!<action>).)*?)</action>", re.DOTALL | re.IGNORECASE)
_TAG = re.compile(r"<tool_call>\s*|</?think>")
_CALL_END = re.compile(r"\s*(</tool_call>|\Z)")
_XML_CALL = re.compile(r"<function=([^>\n]{1,200})>((?:(?!<function=).)*?)</function>", re.DOTALL)
_XML_ARGUMENT = re.compile(
    r"<parameter=([^>\n]{1,200})>\n?((?:(?!<parameter=).)*?)\n?</parameter>", re.DOTALL
)
_WRAPPING = re.compile(r"\A(?:```\w*|<\|python_tag\|>|\[TOOL_CALLS\])\s*|```\Z")
_UNTAGGED = re.compile(r'"name"\s*:\s*"\w+_skill"|<function=\w+_skill>')
_BARE = re.compile(r'\[?\s*\{\s*"name"\s*:\s*"[^"]{1,200}"\s*,\s*"(?:arguments|parameters)"')
_BROKEN_CALL_END = re.compile(r"</tool_call>|(?=<tool_call>)|(?=</think>)|\Z")


@dataclass(frozen=True)
class Call:
    """One attempted call. If `error` is set it must not run."""

    tool: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    repaired: bool = False
    """Its meaning is clear, but it is not in the form that the prompt asks for."""


IN_THINKING = Call(error="a call inside thinking does not run")


def format_call(tool: str, arguments: dict[str, Any]) -> str:
    return (
        f"<tool_call>\n{json.dumps({'name': tool, 'arguments': arguments}, ensure_ascii=False)}\n</tool_call>"
    )


def parse_calls(text: str) -> list[Call]:
    """One `Call` for each `<tool_call>` block, in order."""
    if len(text) > MAX_REPLY_CHARS or text.count("<tool_call>") > MAX_CALLS:
        return [
            Call(error=f"a reply may hold {MAX_REPLY_CHARS:,} characters and {MAX_CALLS:,} calls at most")
        ]
    calls = [IN_THINKING if thinking else call for _, call, thinking in _pieces(text) if call]
    return calls or _untagged(without_thinking(text))


def _untagged(answer: str) -> list[Call]:
    """Calls that are the whole answer run. One amid prose may be an example, but is no silence either."""
    bare = _WRAPPING.sub("", answer).strip()
    if not (_UNTAGGED.search(answer) or _BARE.match(bare)):
        return []
    with suppress(ValueError, RecursionError):
        value, end, _ = read_value(bare)
        if end == len(bare) and len(values := value if isinstance(value, list) else [value]) <= MAX_CALLS:
            return [replace(_as_call(each), repaired=True) for each in values]
    return [Call(error="a call must stand between <tool_call> and </tool_call>")]


def tagged_action(answer: str) -> str | None:
    actions = _ACTION.findall(answer)
    return actions[-1].strip() or None if actions else None


def without_thinking(text: str) -> str:
    return "".join(piece for piece, _, thinking in _pieces(text[:MAX_REPLY_CHARS]) if not thinking).strip()


def _pieces(text: str) -> list[tuple[str, Call | None, bool]]:
    """Each stretch of text or call, and whether it is thinking."""
    pieces: list[tuple[str, Call | None, bool]] = []
    thinking, closed_up_to = False, 0
    for piece, call in _scan(text):
        if piece == "</think>":
            if not thinking:  # some templates put the opening tag in the prompt
                pieces[closed_up_to:] = [(earlier, c, True) for earlier, c, _ in pieces[closed_up_to:]]
            thinking, closed_up_to = False, len(pieces)
        elif piece == "<think>":
            thinking = True
        else:
            pieces.append((piece, call, thinking))
    return pieces


def _scan(text: str) -> Iterator[tuple[str, Call | None]]:
    """Cut at tags, but step over each call whole: a skill may well mention `</think>` or `</tool_call>`."""
    position = calls = 0
    while calls <= MAX_CALLS and (tag := _TAG.search(text, position)):
        yield text[position : tag.start()], None
        call, position = _read_call(text, tag.end()) if tag[0].startswith("<tool") else (None, tag.end())
        calls += tag[0].startswith("<tool")
        yield text[tag.start() : position], call
    yield text[position:], None


def _read_call(text: str, start: int) -> tuple[Call | None, int]:
    """None where the tag is only mentioned."""
    if (xml := _XML_CALL.match(text, start)) and (end := _CALL_END.match(text, xml.end())):
        return Call(xml[1], dict(_XML_ARGUMENT.findall(xml[2])), repaired=True), end.end()
    broken = next(_BROKEN_CALL_END.finditer(text, start))
    if not (text.startswith(("{", "[", "<function"), start) or broken[0] or start == len(text)):
        return None, start
    try:
        value, start, repaired = read_value(text, start)
        if end := _CALL_END.match(text, start):
            call = _as_call(value)
            return replace(call, repaired=repaired or call.repaired), end.end()
        problem = "a block must hold one JSON object and then </tool_call>"
    except (ValueError, RecursionError) as error:
        problem = f"the call is not valid JSON: {getattr(error, 'msg', 'too large')}"
    return Call(error=problem), next(_BROKEN_CALL_END.finditer(text, start)).end()


def _as_call(value: Any) -> Call:
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        return Call(error='a call must be a JSON object with "name" and "arguments"')
    arguments, repaired = value.get("arguments", value.get("parameters")), "arguments" not in value
    if isinstance(arguments, str):  # the OpenAI form
        arguments, _, repaired = read_value(arguments.strip())
    if not isinstance(arguments, dict):
        return Call(value["name"], error='"arguments" must be a JSON object')
    return Call(value["name"], arguments, repaired=repaired)
