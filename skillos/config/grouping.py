"""Settings of how training tasks are put into groups. The defaults are the paper's."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from skillos.config.base import Settings

Share = Annotated[float, Field(ge=0, le=1)]
Size = Annotated[int, Field(ge=2)]


class Weights(Settings):
    concepts: NonNegativeFloat = 5
    """Weight of shared concepts in the similarity of two tasks."""
    skills: NonNegativeFloat = 4
    """Weight of shared skills."""
    strategies: NonNegativeFloat = 3
    """Weight of shared strategies."""
    pitfalls: NonNegativeFloat = 1
    """Weight of shared pitfalls."""
    topics: NonNegativeFloat = 2
    """Weight of shared topics."""

    @model_validator(mode="after")
    def _some_weight(self) -> Self:
        if not any(self.plain().values()):
            raise ValueError("at least one weight must be above 0")
        return self


class Gate(Settings):
    phrase_cosine: Annotated[float, Field(gt=0, le=1)] = 0.6
    """Two phrases match above this cosine."""
    min_similarity: Share = 0.3
    """Tasks that are less similar are unrelated."""
    max_similarity: Share = 0.85
    """Tasks that are more similar are near-duplicates."""
    max_topic_overlap: Share = 0.65
    """So are tasks whose topics have a higher soft Jaccard."""
    weights: Weights = Weights()


class Curriculum(Settings):
    harder: Share = 0.8
    """The chance that a link looks for a harder task first. Otherwise it looks for a level one."""
    min_gap: NonNegativeFloat = 0.5
    """The least rise in difficulty that counts as harder."""
    max_gap: PositiveFloat = 3.0
    """The greatest rise in difficulty."""
    level_gap: NonNegativeFloat = 0.3
    """The greatest difference in difficulty that counts as level."""
    bonus: NonNegativeFloat = 1.0
    """Weight of the bonus for a rise midway between `min_gap` and `max_gap`."""
    candidates: PositiveInt = 2000
    """The most tasks taken from the inverted index for one link."""
    fallback: NonNegativeInt = 200
    """Tasks drawn at random when none of those passes."""


class Grouping(Settings):
    by: Literal["family", "random", "attributes", "embedding"] = "family"
    """What makes tasks related. `attributes` and `embedding` need a file from `skillos group`."""
    size: Size = 10
    """Tasks per group."""
    min_size: Size | None = None
    """If set, each group's size is drawn from this to `size`."""
    families: PositiveInt = 1
    """With `by=family`, how many families a group mixes."""
    path: Path | None = None
    """The group file that `skillos group` writes and training reads."""
    tasks: PositiveInt | None = None
    """`skillos group` works on a random sample of this many training tasks. Default: all."""
    count: PositiveInt = 20_000
    """Groups that `skillos group` starts, at most one per task."""
    max_cosine: Share = 0.95
    """With `by=embedding`, tasks above this cosine are near-duplicates and never share a group."""
    gate: Gate = Gate()
    curriculum: Curriculum = Curriculum()

    @model_validator(mode="after")
    def _sizes_in_order(self) -> Self:
        if (self.min_size or 0) > self.size:
            raise ValueError(f"min_size={self.min_size} is above size={self.size}")
        return self
