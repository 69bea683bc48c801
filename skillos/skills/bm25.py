"""BM25 that stays right in tiny repositories and follows edits one text at a time."""

import heapq
import math
import re
import unicodedata
from array import array
from collections import Counter, defaultdict
from functools import partial

import numpy as np
from rank_bm25 import BM25Okapi

# Chinese and Japanese are written without spaces, so each of their characters is a term.
_UNSPACED = r"\u3040-\u30ff\u3400-\u9fff"
_TERM = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_ASCII_GAPS = {code: chr(code).lower() if chr(code).isalnum() else " " for code in range(128)}
_SLOT = 2**32


def terms(text: str) -> list[str]:
    if text.isascii():  # the same terms, several times sooner
        return text.translate(_ASCII_GAPS).split()
    return _TERM.findall(unicodedata.normalize("NFKC", text).casefold())


class _Column(BM25Okapi):
    """One term's counts in the texts that hold it, which rank-bm25 scores in one pass of numpy.

    Its own corpus would be walked text by text in Python. Here the texts are one row, whose cells are arrays:
    the counts go as a bare buffer, since it asks for their truth.
    """

    def __init__(self, counts: np.ndarray, lengths: np.ndarray, mean_length: float, texts: int) -> None:
        self.k1, self.b = 1.5, 0.75
        self.corpus_size, self.doc_freqs = (1, len(counts)), [{"term": counts.data}]
        self.doc_len, self.avgdl = lengths, mean_length
        # Okapi's own IDF is zero or negative for a term in half of the texts or more.
        self.idf = {"term": math.log(1 + (texts - len(counts) + 0.5) / (len(counts) + 0.5))}

    def scores(self) -> np.ndarray:
        return self.get_scores(["term"])[0]


class Index:
    """Texts by key. rank-bm25 does the scoring; the statistics that it reads are kept up to date here."""

    def __init__(self) -> None:
        self._keys: list[str] = []
        self._terms: list[str] = []
        self._lengths = array("q")
        self._slots: dict[str, int] = {}
        self._vacant: list[int] = []
        self._postings: defaultdict[str, array] = defaultdict(partial(array, "q"))
        """For each term, a number per text that holds it: the text's slot times `_SLOT`, plus its count."""

    def put(self, key: str, text: str) -> None:
        self.remove(key)
        slot = self._slots[key] = self._vacant.pop() if self._vacant else self._new_slot()
        found = Counter(terms(text))
        self._keys[slot], self._terms[slot], self._lengths[slot] = key, " ".join(found), found.total()
        postings, start = self._postings, slot * _SLOT
        for term, count in found.items():
            postings[term].append(start + count)

    def remove(self, key: str) -> None:
        if (slot := self._slots.pop(key, None)) is None:
            return
        for term in self._terms[slot].split():
            postings = self._postings[term]
            del postings[int((np.array(postings) // _SLOT == slot).argmax())]
            if not postings:
                del self._postings[term]
        self._lengths[slot] = 0
        self._vacant.append(slot)

    def search(self, query: str, k: int) -> list[tuple[str, float]]:
        """The best `k` keys with their scores, ties broken by key. A text with no shared term is no match."""
        scores, lengths, texts = np.zeros(len(self._keys)), np.array(self._lengths), len(self._slots)
        mean_length = lengths.sum() / max(texts, 1)
        for term, repeats in Counter(terms(query)).items():
            if term in self._postings:
                postings = np.array(self._postings[term])
                where, counts = postings // _SLOT, postings & (_SLOT - 1)
                scores[where] += repeats * _Column(counts, lengths[where], mean_length, texts).scores()
        kth_best = np.partition(scores, -k)[-k] if 0 < k <= len(scores) else 0
        best = np.flatnonzero((scores > 0) & (scores >= kth_best))
        matches = ((self._keys[slot], float(scores[slot])) for slot in best)
        return heapq.nsmallest(k, matches, key=lambda match: (-match[1], match[0]))

    def _new_slot(self) -> int:
        self._keys.append("")
        self._terms.append("")
        self._lengths.append(0)
        return len(self._keys) - 1
