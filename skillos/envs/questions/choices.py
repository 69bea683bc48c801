"""Which option an answer names."""

import re
from collections.abc import Mapping
from string import ascii_uppercase

from skillos.envs.questions.answers import plain, same_text

_LEAD_IN = re.compile(r"(?i)(?:the )?(?:correct |final )?(?:answer|option|choice)(?: is)?:? ")
_NAMED = re.compile(r"[(\[]?([A-Za-z])(?:$|[)\]:]|\.(?![a-z]\.)| ?[-\u2013\u2014] | (?=\())\s*(.*)")
_ANOTHER = re.compile(r"(?:^|[\s,/])\(?([A-Za-z])\)(?![-\w])|(?:^|\b(?:or|and) )([A-Z])(?:$|\.)")
_MARK = re.compile(r"(?<![^\s${])\(?([A-Za-z])(?:\)|[.:](?=\s))")
_BULLET = re.compile(r"^ *(?:[-*•]|\(?\d[.)]) +(.+)", re.MULTILINE)


def chosen(answer: str, options: Mapping[str, str]) -> str | None:
    """`B` from `b`, `(B)`, `B - Paris` or `Paris`, but not from `A or B` or `(A) (B)`."""
    text = plain(answer).replace("**", "").strip("$ ")
    if lead_in := _LEAD_IN.match(text):
        text = text[lead_in.end() :]
    match = _NAMED.fullmatch(text)
    letter, rest = (match[1].upper(), match[2]) if match else ("", "")
    if letter in options and (not rest or same_text(options[letter], rest)):
        return letter
    if spelt := [name for name, option in options.items() if same_text(option, text)]:
        return spelt[0]
    others = {(a or b).upper() for a, b in _ANOTHER.findall(rest)} - {letter}
    return letter if letter and others.isdisjoint(options or "ABCDEFGHIJ") else None


def listed(question: str) -> dict[str, str]:
    """The options in a question's text, by letter. A plain or numbered list is lettered in order."""
    runs: list[list[re.Match[str]]] = []
    for mark in _MARK.finditer(question):
        if mark[1] in "Aa":
            runs.append([mark])
        elif runs and ord(mark[1]) == ord(runs[-1][-1][1]) + 1:
            runs[-1].append(mark)
    marks = max(reversed(runs), key=len, default=[])
    if len(marks) > 1:
        ends = [mark.start() for mark in marks[1:]] + [len(question)]
        texts = [question[mark.end() : end] for mark, end in zip(marks, ends, strict=True)]
    else:
        texts = _BULLET.findall(question)
    options = [text.strip().partition("\n")[0].rstrip("\\,; ") for text in texts]
    return dict(zip(ascii_uppercase, options, strict=False)) if len(options) > 1 else {}
