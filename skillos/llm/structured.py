"""Ask a model for a JSON object of a given shape."""

import re
from collections import deque
from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel

from skillos import seeds
from skillos.llm import Message, Model, Request
from skillos.skills.written_json import read_value

Shape = TypeVar("Shape", bound=BaseModel)

MAX_OBJECTS = 100
RETRY_TEMPERATURE = 0.7


def read_json(answer: str, shape: type[Shape]) -> Shape | None:
    """The last object in `answer` that has this shape, whatever prose or code fence surrounds it."""
    found, end = None, 0
    for brace in deque(re.finditer(r'\{\s*"', answer), maxlen=MAX_OBJECTS):
        if brace.start() < end:
            continue
        try:
            value, stop, _ = read_value(answer, brace.start())
            found, end = shape.model_validate(value), stop
        except (ValueError, RecursionError):
            continue
    return found


async def ask(
    model: Model,
    messages: Sequence[Message],
    shape: type[Shape],
    seed: int,
    tries: int = 2,
    temperature: float | None = None,
) -> tuple[Shape | None, int]:
    """The object, or None if no try gave one, and how many replies were malformed."""
    for attempt in range(tries):
        request = Request(messages, seeds.derive(seed, attempt), temperature, schema=_schema(shape))
        reply = await model.generate(request)
        if (value := read_json(reply.answer, shape)) is not None:
            return value, attempt
        if reply.stop == "overflow":
            return None, attempt + 1
        temperature = temperature or RETRY_TEMPERATURE  # a greedy model would only repeat itself
    return None, tries


@cache
def _schema(shape: type[BaseModel]) -> dict[str, Any]:
    """Every field is required, or a server may put the verdict before the reasons."""
    schema = shape.model_json_schema()
    return schema | {"required": list(schema["properties"])} if "properties" in schema else schema
