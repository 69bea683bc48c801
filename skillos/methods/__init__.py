"""Ways to carry experience from one task to the next, behind one protocol, and the loop that runs them."""

from skillos import plugins
from skillos.methods.base import Kit, Lesson, Method
from skillos.methods.retrieval import Retrieving

__all__ = ["Kit", "Lesson", "Method", "make"]


def make(name: str, kit: Kit) -> Method:
    """A fresh method from `configs/method/<name>.yaml` and the `method.<name>.*` keys."""
    method = plugins.build(
        f"method.{name}", plugins.entry("method", name, kit.config.method.get(name, {})), kit
    )
    if isinstance(method, Retrieving):
        method.check_retrieval()
    return method
