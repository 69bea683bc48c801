"""Find the final answer in a reply, and compare it as text or as an option's letter."""

import re
import unicodedata

_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_STYLE = re.compile(r"\\(?:text|textbf|textit|textrm|mathrm|mathbf)\s*\{([^{}]*)\}")
_ESCAPE = re.compile(r"\\([ %$&#_{}])")
_LETTER = re.compile(r"\(?([a-z])(?:\)|[.:]|$)(?: (.*))?")


def boxed(reply: str) -> str | None:
    """What the last `\\boxed{}` holds. None if there is no box, or the last is never closed."""
    start = max((box.end() for box in _BOX.finditer(reply)), default=None)
    if start is None:
        return None
    depth = 1
    for brace in _BRACE.finditer(reply, start):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return reply[start : brace.start()].strip()
    return None


def plain(answer: str) -> str:
    """Without what a box or a typist adds: LaTeX's text styles and escapes, case, spacing, a full stop."""
    text = _ESCAPE.sub(r"\1", _STYLE.sub(r"\1", answer))
    return " ".join(unicodedata.normalize("NFC", text).casefold().split()).removesuffix(".")


def same_text(reference: str, reply: str) -> bool:
    """A reply with no box is its own answer."""
    return plain(boxed(reply) or reply) == plain(reference)


def letter(answer: str) -> str | None:
    """`B`, from `b`, `(B)` or `B. Paris`, but not from `A or B` or `(A) (B)`."""
    match = _LETTER.fullmatch(plain(answer))
    return match[1].upper() if match and not re.search(r"\([a-z]\)", match[2] or "") else None
