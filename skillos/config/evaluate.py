"""Settings of evaluation, also of the validation and the test that training runs."""

from pydantic import PositiveInt

from skillos.config.base import Settings


class Eval(Settings):
    seeds: PositiveInt = 3
    """Streams per method, each with its own task order and sampling."""
    tasks: PositiveInt | None = None
    """Tasks per stream. Default: all."""
    batch: PositiveInt = 1
    """Tasks that share one snapshot of the repository."""
