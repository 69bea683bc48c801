"""Texts as unit vectors, so that a dot product is a cosine."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from skillos.config.roles import EmbedderRole
from skillos.errors import InputError


class Embedder(Protocol):
    async def embed(self, texts: Sequence[str]) -> np.ndarray:
        """One row of unit length per text."""


class SentenceEmbedder:
    """A sentence-transformers model that loads at the first text and embeds each text once."""

    def __init__(self, settings: EmbedderRole) -> None:
        self.settings = settings
        self._vectors: dict[str, np.ndarray] = {}

    async def embed(self, texts: Sequence[str]) -> np.ndarray:
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            vectors = self._model.encode(new, normalize_embeddings=True, show_progress_bar=False)
            self._vectors.update(zip(new, vectors, strict=True))
        return np.stack([self._vectors[text] for text in texts]) if texts else np.zeros((0, 0))

    @cached_property
    def _model(self) -> Any:
        from sentence_transformers import SentenceTransformer

        model, device = self.settings.model, self.settings.device
        try:
            return SentenceTransformer(model, device=None if device == "auto" else device)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot load embedder.model={model}: {str(error).splitlines()[0]}") from None
