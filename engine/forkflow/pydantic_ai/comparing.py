"""What replay compares in an agent's steps. It must be the same in every replay, so times and ids are left out."""

from typing import Any

from pydantic_ai.messages import BaseToolCallPart, ModelMessage, SystemPromptPart

from forkflow.values.records import record_of
from forkflow.values.snapshot import is_data


def conversation(messages: list[ModelMessage]) -> list[object]:
    """Instructions and system prompts are left out, as a step's body is: they change with the code, or the date."""
    return [_said(part) for message in messages for part in message.parts if not isinstance(part, SystemPromptPart)]


def _said(part: Any) -> object:
    content = part.args if isinstance(part, BaseToolCallPart) else getattr(part, "content", None)
    return part.part_kind, getattr(part, "tool_name", None), content


def data_in(deps: object) -> object:
    """Of dependencies such as a customer's id and an HTTP client, only the id."""
    if type(deps) is dict:
        fields = deps
    elif record := record_of(type(deps)):
        fields = record.fields(deps)
    else:
        return deps if is_data(deps) else None
    return {name: value for name, value in fields.items() if is_data(value)}
