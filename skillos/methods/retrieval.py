"""Finding what to recall: by BM25, by embedding, by both, or at random."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from skillos import seeds
from skillos.config import Retrieval
from skillos.methods.base import Method
from skillos.skills import Skill, SkillRepo
from skillos.skills.bm25 import Index

FUSION = 60
"""The usual constant of reciprocal rank fusion."""


class Texts:
    """Texts by key, for a method that matches a task against something other than whole skills."""

    def __init__(self) -> None:
        self.texts: dict[str, str] = {}
        self.index = Index()

    def put(self, key: str, text: str) -> None:
        self.texts[key] = text
        self.index.put(key, text)

    def remove(self, key: str) -> None:
        del self.texts[key]
        self.index.remove(key)


@dataclass
class Retrieving(Method):
    retrieval: Retrieval = field(default=Retrieval(), kw_only=True)
    """Keys of `retrieval` to change for this method alone."""

    @property
    def search(self) -> Retrieval:
        return self.kit.config.retrieval.model_copy(update=self.retrieval.model_dump(exclude_unset=True))

    async def find_skills(self, repo: SkillRepo, query: str, seed: int) -> list[Skill]:
        names = await self._rank(
            query,
            lambda k: [skill.name for skill in repo.search(query, k)],
            lambda: {skill.name: f"{skill.name} {skill.description} {skill.body}" for skill in repo},
            seed,
        )
        return [repo[name] for name in names]

    async def find_keys(self, among: Texts, query: str, seed: int) -> list[str]:
        return await self._rank(
            query, lambda k: [key for key, _ in among.index.search(query, k)], lambda: among.texts, seed
        )

    def best(self, cosines: Mapping[str, float]) -> list[str]:
        """The keys that are near enough, nearest first. Rounding keeps float noise from breaking ties."""
        near = (key for key, cosine in cosines.items() if cosine >= self.search.min_cosine)
        return sorted(near, key=lambda key: (-round(float(cosines[key]), 5), key))

    async def _rank(
        self, query: str, bm25: Callable[[int], list[str]], read: Callable[[], Mapping[str, str]], seed: int
    ) -> list[str]:
        by, k = self.search.by, self.search.k
        if by == "bm25":
            return bm25(k)
        if not (texts := read()):
            return []
        if by == "random":
            return seeds.rng(seed).sample(sorted(texts), min(k, len(texts)))
        vectors = await self.kit.models.embedder.embed([query, *texts.values()])
        dense = self.best(dict(zip(texts, np.dot(vectors[1:], vectors[0]), strict=True)))
        return (dense if by == "dense" else _fused(dense, bm25(len(texts))))[:k]


def _fused(*rankings: list[str]) -> list[str]:
    scores: dict[str, float] = defaultdict(float)
    for ranking in rankings:
        for rank, key in enumerate(ranking, start=1):
            scores[key] += 1 / (FUSION + rank)
    return sorted(scores, key=lambda key: (-scores[key], key))
