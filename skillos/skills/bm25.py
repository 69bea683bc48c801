"""BM25 that stays right in tiny repositories and follows edits one text at a time."""

import heapq
import math
import re
import unicodedata
from collections import Counter, defaultdict

import numpy as np
from rank_bm25 import BM25Okapi

# Chinese and Japanese are written without spaces, so each of their characters is a term.
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"
_TERM = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")


def terms(text: str) -> list[str]:
    return _TERM.findall(unicodedata.normalize("NFKC", text).casefold())


class Index(BM25Okapi):
    """Texts by key. rank-bm25 does the scoring; the statistics that it reads are kept up to date here."""

    def __init__(self) -> None:
        # The parent's constructor wants a whole corpus, and divides by zero on an empty one.
        self.k1, self.b = 1.5, 0.75
        self.doc_freqs: list[Counter[str]] = []
        self.doc_len = np.zeros(0)
        self._keys: list[str] = []
        self._slots: dict[str, int] = {}
        self._vacant: list[int] = []
        self._postings: defaultdict[str, set[int]] = defaultdict(set)

    def put(self, key: str, text: str) -> None:
        self.remove(key)
        slot = self._slots[key] = self._vacant.pop() if self._vacant else self._new_slot()
        counts = Counter(terms(text))
        self._keys[slot], self.doc_freqs[slot], self.doc_len[slot] = key, counts, counts.total()
        for term in counts:
            self._postings[term].add(slot)

    def remove(self, key: str) -> None:
        if (slot := self._slots.pop(key, None)) is None:
            return
        for term in self.doc_freqs[slot]:
            self._postings[term].remove(slot)
            if not self._postings[term]:
                del self._postings[term]
        self.doc_len[slot] = 0
        self._vacant.append(slot)

    def search(self, query: str, k: int) -> list[tuple[str, float]]:
        """The best `k` keys with their scores, ties broken by key. A text with no shared term is no match."""
        scores = np.zeros(len(self._keys))
        self.avgdl = self.doc_len.sum() / max(len(self._slots), 1)
        for term, repeats in Counter(terms(query)).items():
            if slots := list(self._postings.get(term, ())):
                # Okapi's own IDF is zero or negative for a term in half of the texts or more.
                self.idf = {term: math.log(1 + (len(self._slots) - len(slots) + 0.5) / (len(slots) + 0.5))}
                scores[slots] += repeats * np.array(self.get_batch_scores([term], slots))
        matches = ((self._keys[slot], float(scores[slot])) for slot in np.flatnonzero(scores))
        return heapq.nsmallest(k, matches, key=lambda match: (-match[1], match[0]))

    def _new_slot(self) -> int:
        self._keys.append("")
        self.doc_freqs.append(Counter())
        if len(self._keys) > len(self.doc_len):
            self.doc_len = np.pad(self.doc_len, (0, len(self._keys)))
        return len(self._keys) - 1
