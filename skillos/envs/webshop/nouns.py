"""The nouns of product titles. It runs in a worker, which keeps spaCy's start-up off the event loop."""

import sys
from functools import cache
from typing import Any


def nouns(model: str, *titles: str) -> list[list[str]]:
    return [
        [token.text.lower() for token in _load(model)(title) if token.pos_ in ("NOUN", "PROPN")]
        for title in titles
    ]


@cache
def _load(model: str) -> Any:
    sys.modules.setdefault("torch", None)  # type: ignore[arg-type]  # spaCy would import it, and never use it
    import spacy

    return spacy.load(model, exclude=["lemmatizer", "ner"])
