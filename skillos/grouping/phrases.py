"""Soft Jaccard between the phrase lists of one task and of many others at once."""

from collections.abc import Awaitable, Callable, Sequence

import numpy as np
from scipy import sparse

Embed = Callable[[Sequence[str]], Awaitable[np.ndarray]]

IDENTICAL = 2.0
"""Above any cosine, so that identical phrases are paired first."""
BLOCK = 512


class PhraseLists:
    """One attribute of every task, such as its concepts."""

    def __init__(
        self, lists: Sequence[Sequence[str]], phrases: Sequence[str], near: sparse.csr_array
    ) -> None:
        """`near` holds the cosine of every two `phrases` that match."""
        numbers = {phrase: number for number, phrase in enumerate(phrases)}
        self.sizes = np.array([len(each) for each in lists])
        self._near = near
        self._padding = len(phrases)
        self._lists = np.full((len(lists), max(1, self.sizes.max())), self._padding)
        holders: list[list[int]] = [[] for _ in phrases]
        for task, each in enumerate(lists):
            for place, phrase in enumerate(each):
                self._lists[task, place] = numbers[phrase]
                holders[numbers[phrase]].append(task)
        self._holders = [np.array(tasks) for tasks in holders]

    @classmethod
    async def of(cls, lists: Sequence[Sequence[str]], embed: Embed, cosine: float) -> "PhraseLists":
        phrases = list(dict.fromkeys(phrase for each in lists for phrase in each))
        vectors = await embed(phrases or [""])
        # In blocks: the dense table of 50,000 phrases would take 10 GB.
        blocks = []
        for first in range(0, len(vectors), BLOCK):
            cosines = vectors[first : first + BLOCK] @ vectors.T
            np.fill_diagonal(cosines[:, first:], IDENTICAL)
            rows, columns = np.nonzero(cosines > cosine)
            places = (rows.astype(np.int32), columns.astype(np.int32))
            blocks.append(sparse.csr_array((cosines[rows, columns], places), cosines.shape, np.float32))
        return cls(lists, phrases, sparse.vstack(blocks, format="csr"))

    def sharing(self, source: int) -> list[np.ndarray]:
        """The inverted index: for each of the source's phrases, the tasks that have it word for word."""
        return [self._holders[phrase] for phrase in self._phrases(source)]

    def pairs(self, source: int, others: np.ndarray) -> np.ndarray:
        """How many of each other task's phrases pair with the source's, one to one and closest first."""
        closeness = np.zeros((self._padding + 1, self.sizes[source]), np.float32)
        for place, phrase in enumerate(self._phrases(source)):
            row = slice(*self._near.indptr[phrase : phrase + 2])
            closeness[self._near.indices[row], place] = self._near.data[row]
        # By other task, its phrase, and the source's phrase.
        tables = closeness.take(self._lists.take(others, axis=0), axis=0)
        counts, live = np.zeros(len(others), int), np.arange(len(others))
        while tables.size:
            flat = tables.reshape(len(live), -1)
            best = flat.argmax(axis=1)
            (paired,) = flat[np.arange(len(live)), best].nonzero()
            live, tables = live[paired], tables.take(paired, axis=0)
            counts[live] += 1
            theirs, ours = np.divmod(best[paired], self.sizes[source])
            each = np.arange(len(live))
            tables[each, theirs] = tables[each, :, ours] = 0
        return counts

    def jaccard(self, source: int, others: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        return pairs / np.maximum(1, self.sizes[source] + self.sizes[others] - pairs)

    def _phrases(self, task: int) -> np.ndarray:
        return self._lists[task, : self.sizes[task]]
