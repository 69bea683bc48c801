"""What an agent reports, and how it becomes the episode that a curator was trained to read."""

import json
import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from skillos.agents import Episode, Turn
from skillos.envs.base import Task
from skillos.skills.calls import tagged_action, without_thinking

MAX_K = 100


def _whole_characters(value: Any) -> Any:
    """JSON can hold half of an emoji, which no file or tokenizer can."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _json_text(value: Any) -> Any:
    return _whole_characters(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _content_text(content: Any) -> Any:
    if isinstance(content, list):
        return "\n".join(map(_part_text, content))
    return "" if content is None else _json_text(content)


def _part_text(part: Any) -> str:
    kind = part.get("type") if isinstance(part, dict) else None
    if kind in ("tool_use", "tool_result"):
        raise ValueError(f"'{kind}' is not OpenAI's form; give tool_calls, and results with the role 'tool'")
    if isinstance(kind, str):
        part = part.get("text") or part.get("refusal") or ("" if "text" in part else f"[{kind}]")
    return _json_text(part)


Text = Annotated[str, BeforeValidator(_whole_characters)]
Content = Annotated[str, BeforeValidator(_content_text, json_schema_input_type=str | list[Any] | None)]
Arguments = Annotated[str, BeforeValidator(_json_text, json_schema_input_type=str | dict[str, Any])]
Count = Annotated[int, Field(ge=0, le=MAX_K)]
EpisodeId = Annotated[str, StringConstraints(max_length=200, pattern=r"^[^\x00-\x1f\x7f]+$")]
RecallId = Annotated[str, StringConstraints(max_length=65 * MAX_K + 2, pattern=r"^r1(\.[^.]+)*$")]


def recall_id(names: list[str]) -> str:
    """It carries the names, so a recall writes nothing, and its id outlives the server that gave it."""
    return ".".join(["r1", *names])


class Function(BaseModel):
    name: Text
    arguments: Arguments = ""


class ToolCall(BaseModel):
    function: Function


class ChatMessage(BaseModel):
    """An OpenAI chat message. Other keys are ignored, and so are images and sound."""

    role: Annotated[
        Literal["system", "developer", "user", "assistant", "tool", "function"], BeforeValidator(_lower_case)
    ]
    content: Content = ""
    tool_calls: list[ToolCall] | None = None
    function_call: Function | None = None

    @property
    def action(self) -> str | None:
        """As in training, the curator sees what was done, without the reasoning around it."""
        calls = [call.function for call in self.tool_calls or ()] or filter(None, [self.function_call])
        answer = without_thinking(self.content)
        called = "; ".join(f"{call.name}({call.arguments})" for call in calls)
        return called or tagged_action(answer) or answer or None


class Report(BaseModel):
    """One finished attempt at one task."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    id: EpisodeId | None = Field(None, description="Yours to choose, so that sending it twice is safe.")
    task: Text | None = Field(None, description="Default: the first user message.")
    messages: list[ChatMessage] = Field(
        min_length=1, description="The conversation, without recalled skills."
    )
    success: bool | None = Field(None, description="Default: the judge decides.")
    recall_id: RecallId | None = Field(None, description="From the recall that the agent was given.")

    @model_validator(mode="after")
    def _has_a_task(self) -> Self:
        if not self.episode().task.text:
            raise ValueError("give a task, or start the messages with one from the user")
        return self

    @property
    def recalled(self) -> list[str] | None:
        return list(dict.fromkeys(self.recall_id.split(".")[1:])) if self.recall_id else None

    def episode(self) -> Episode:
        """Each assistant message is an action, and what follows it is the observation."""
        actions: list[str | None] = []
        seen: list[list[str]] = [[]]
        for message in self.messages:
            if message.role == "assistant":
                actions.append(message.action)
                seen.append([])
            elif message.role not in ("system", "developer") and message.content.strip():
                seen[-1].append(message.content.strip())
        start, *observations = ("\n".join(texts) for texts in seen)
        asked = (m.content.strip() for m in self.messages if m.role == "user" and m.content.strip())
        task = Task(self.id or "", (self.task or "").strip() or next(asked, ""))
        return Episode(task, tuple(map(Turn, actions, observations)), start=start)


def first_mistake(errors: Any) -> str:
    """One line from pydantic's errors. It leaves out the value, which may be huge."""
    error = errors[0]
    place = ".".join(str(part) for part in error["loc"] if part != "body")
    return _whole_characters(f"{place}: {re.sub('^Value error, ', '', error['msg'])}".removeprefix(": "))
