"""Settings of how training tasks are put into groups."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from skillos.config.base import Settings


class Grouping(Settings):
    by: Literal["family", "random"] = "family"
    """What makes tasks related."""
    size: Annotated[int, Field(ge=2)] = 10
    """Tasks per group."""
    families: PositiveInt = 1
    """With `by=family`, how many families a group mixes."""
