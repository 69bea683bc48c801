"""Settings of the `verl` back end. The rest of verl's config is derived from the recipe."""

from pydantic import Field, PositiveInt

from skillos.config.base import Settings


class Verl(Settings):
    nodes: PositiveInt = 1
    """Nodes that train and sample the curator. Several need a Ray cluster in `RAY_ADDRESS`."""
    gpus_per_node: PositiveInt = 8
    """GPUs that verl takes on each node."""
    overrides: list[str] = Field(default_factory=list)
    """Hydra overrides of verl's own config, for speed and memory. Keys that the recipe sets are refused."""
