"""Take keys, tokens and passwords out of a conversation, before it is stored or a model reads it."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from kingfisher_sdk import Rules, Scanner

from skillos.config.serve import Keep
from skillos.serve.conversation import Report
from skillos.skills import Skill

REDACTED = "[REDACTED]"
SHORTEST = 8

_VALUE = rb"(?=[^\s\"']{0,200}[0-9])(?=[^\s\"']{0,200}[a-z])([\w+/!#@%^*~-][\w+/=!#@%^*~$.-]{7,}+)(?![(\[])"
_UNBRANDED = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rb"(?:key|secret|token|passw(?:or)?d|pwd)(?<!\skey)[\"' ]{0,3}(?:[:=]|\bis )[\"' ]{0,3}" + _VALUE,
        rb"(?:api key[\"' ]{0,3}(?:[:=]|is )|bearer |authorization: basic )[\"' ]{0,3}" + _VALUE,
        rb"passw(?:or)?d[\"' ]{0,3}[:=] {0,2}[\"']([^\s\"'$<{\[*][^\n\"']{3,200}?) ?[\"']",
        rb"(?<![\w-])((?:sk-|hf_)(?=[\w-]{0,100}[0-9])[\w-]{20,}|(?-i:A[KS]IA[0-9A-Z]{16})\b)",
        rb"PRIVATE KEY-----((?:\s+[\w+/=]{40,})+)",
    )
]
"""What Kingfisher leaves: secrets known only by their label, and keys that are cut short or alone."""

_ESCAPE = re.compile(rb'\\[nrt]|\\(?=")|\0')
_PUNCTUATION = re.compile(rb"[^\w+/=:@.\n-]|[.:](?![\w/])")
_WORD = re.compile(rf"[\w-]{{{SHORTEST},}}", re.ASCII)


@cache
def _scanner() -> Scanner:
    """Scanning is offline. The library can also try a key against its provider, and is never asked to."""
    return Scanner(Rules(confidence="low"))


class Redactor:
    """Kingfisher's rules, the secrets that this process itself holds, and the user's patterns."""

    def __init__(self, config: Keep) -> None:
        self._secrets, self._patterns = config.redact.secrets, list(config.redact.patterns)
        roles = (config.curator, config.briefer, config.judge)
        names = ("SKILLOS_TOKEN", "OPENAI_API_KEY", *(role.api_key_env for role in roles))
        held = {os.environ.get(name or "", "").strip() for name in names} if self._secrets else set()
        self._patterns += [re.compile(re.escape(value)) for value in held if len(value) >= SHORTEST]

    def report(self, report: Report) -> Report:
        fields = report.model_dump(include={"task", "messages"}, exclude_defaults=True)
        found: set[str] = set()
        clean = _each_text(fields, lambda text: self._redact(text, found))
        if not found:
            return report
        # A secret that was known by its label in one message may stand bare in another.
        clean = _each_text(clean, lambda text: _WORD.sub(lambda w: REDACTED if w[0] in found else w[0], text))
        return Report.model_validate(report.model_dump(exclude_defaults=True) | clean)

    def skill(self, skill: Skill) -> Skill:
        return replace(skill, description=self.text(skill.description), body=self.text(skill.body))

    def text(self, text: str) -> str:
        return self._redact(text, set())

    def _redact(self, text: str, found: set[str]) -> str:
        def take(secret: str) -> str:
            if secret.strip("[]") in ("", REDACTED.strip("[]")):
                return secret
            found.add(
                "" if secret.isalpha() and len(secret) < 20 else secret
            )  # a plain word may stay elsewhere
            return REDACTED

        if self._secrets:
            data, pieces, done = text.encode(errors="replace"), [], 0
            for start, end in sorted(_secret_spans(data), key=lambda span: (span[0], -span[1])):
                if start >= done:
                    pieces += [data[done:start].decode(errors="replace")]
                    pieces += [take(data[start:end].decode(errors="replace"))]
                done = max(done, end)
            text = "".join(pieces) + data[done:].decode(errors="replace")
        for pattern in self._patterns:
            text = pattern.sub(lambda match: take(match[0]), text)
        return text


def _secret_spans(data: bytes) -> Iterator[tuple[int, int]]:
    # Kingfisher's rules are for source code, and miss a key beside a comma or a JSON escape such as `\n`.
    # So they also read a copy with spaces in those places.
    plain = _ESCAPE.sub(lambda escape: b" " * len(escape[0]), data)
    for view in {plain, _PUNCTUATION.sub(b" ", plain)}:
        for finding in _scanner().scan(view):
            if finding.visible:
                yield finding.location["start_offset"], finding.location["end_offset"]
    for pattern in _UNBRANDED:
        for match in pattern.finditer(plain):
            yield match.start(1), match.start(1) + len(match[1].rstrip(b"."))


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: item if key == "role" else _each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
