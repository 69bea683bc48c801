"""BM25 that stays right in tiny repositories and follows edits one text at a time."""

import heapq
import math
import re
import unicodedata
from array import array
from collections import Counter, defaultdict
from functools import cache, partial
from itertools import pairwise

import numpy as np

# Chinese and Japanese are written without spaces, so each of their characters is a term.
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"
_HANGUL = re.compile("[\uac00-\ud7a3]{3,}")
_ASCII_GAPS = {code: chr(code).lower() if chr(code).isalnum() else " " for code in range(128)}
_COUNT_BITS = 32
K1, B = 1.5, 0.75


def terms(text: str) -> list[str]:
    if text.isascii():  # the same terms, several times sooner
        return text.translate(_ASCII_GAPS).split()
    # Korean joins particles to a word, so its longer words count by their pairs of syllables.
    text = _HANGUL.sub(
        lambda word: f" {' '.join(map(''.join, pairwise(word[0])))} ", unicodedata.normalize("NFKC", text)
    )
    return _term().findall(text.casefold())


@cache
def _term() -> re.Pattern[str]:
    """`\\w` leaves out vowel signs, which are all that tells many words of Hindi or Tamil apart."""
    marks = "".join(c for c in map(chr, range(0x300, 0x2000)) if unicodedata.category(c)[0] == "M")
    return re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}][{marks}]*)+")


class Index:
    """An inverted index of texts by key. Tests hold its scores to rank-bm25's, which cannot follow edits."""

    def __init__(self) -> None:
        self._keys: list[str] = []
        self._terms: list[str] = []
        self._lengths = array("q")
        self._slots: dict[str, int] = {}
        self._vacant: list[int] = []
        self._postings: defaultdict[str, array] = defaultdict(partial(array, "q"))
        """For each term, a number per text that holds it: the text's slot, then the count in the low bits."""

    def put(self, key: str, text: str) -> None:
        self.remove(key)
        slot = self._slots[key] = self._vacant.pop() if self._vacant else self._new_slot()
        found = Counter(terms(text))
        self._keys[slot], self._terms[slot], self._lengths[slot] = key, " ".join(found), found.total()
        postings, start = self._postings, slot << _COUNT_BITS
        for term, count in found.items():
            postings[term].append(start + count)

    def remove(self, key: str) -> None:
        if (slot := self._slots.pop(key, None)) is None:
            return
        for term in self._terms[slot].split():
            postings = self._postings[term]
            del postings[int((np.array(postings) >> _COUNT_BITS == slot).argmax())]
            if not postings:
                del self._postings[term]
        self._lengths[slot] = 0
        self._vacant.append(slot)

    def idf(self, term: str) -> float:
        """Lucene's inverse document frequency. Okapi's is zero or less for a term in half of the texts."""
        holders = len(self._postings.get(term, ()))
        return math.log(1 + (len(self._slots) - holders + 0.5) / (holders + 0.5))

    def search(self, query: str, k: int) -> list[tuple[str, float]]:
        """The best `k` keys with their scores, ties broken by key. A text with no shared term is no match."""
        scores = self._scores(query)
        kth_best = np.partition(scores, -k)[-k] if 0 < k <= len(scores) else 0
        best = np.flatnonzero((scores > 0) & (scores >= kth_best))
        matches = ((self._keys[slot], float(scores[slot])) for slot in best)
        return heapq.nsmallest(k, matches, key=lambda match: (-match[1], match[0]))

    def _scores(self, query: str) -> np.ndarray:
        scores, lengths = np.zeros(len(self._keys)), np.array(self._lengths)
        if not lengths.any():
            return scores
        damping = K1 * (1 - B + B * lengths / (lengths.sum() / len(self._slots)))
        for term, repeats in Counter(terms(query)).items():
            if term in self._postings:
                postings = np.array(self._postings[term])
                slots, counts = postings >> _COUNT_BITS, (postings & (2**_COUNT_BITS - 1)).astype(float)
                saturated = counts * (K1 + 1) / (counts + damping[slots])
                np.add.at(scores, slots, repeats * self.idf(term) * saturated)
        return scores

    def _new_slot(self) -> int:
        self._keys.append("")
        self._terms.append("")
        self._lengths.append(0)
        return len(self._keys) - 1
