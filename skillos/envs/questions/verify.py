"""Whether two mathematical answers are equal. Only worker processes import this: sympy can run for ever."""

import logging
import re

from math_verify import LatexExtractionConfig, parse, verify

from skillos.envs.questions.answers import plain

TRUTHS = {"yes": True, "true": True, "no": False, "false": False}

# It warns that its own time-outs are off. They would score a slow check as a wrong answer; the pool's do not.
logging.getLogger("math_verify").setLevel(logging.ERROR)


def equal(reference: str, answer: str) -> bool:
    if plain(reference) in TRUTHS:
        return TRUTHS[plain(reference)] == TRUTHS.get(plain(answer))
    return verify(_parse(reference), _parse(answer), timeout_seconds=None)


def _parse(answer: str) -> list[object]:
    if whole := re.fullmatch(r"\(?(\d+)\)?", plain(answer)):  # math-verify misreads `\textbf{073}` and `70.`
        answer = whole[1]
    return parse(
        f"\\boxed{{{answer}}}", [LatexExtractionConfig(boxed_match_priority=0)], parsing_timeout=None
    )
