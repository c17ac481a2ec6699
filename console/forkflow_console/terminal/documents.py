"""What --json prints. It is all ASCII, so it too is safe on a terminal."""

import json
from collections.abc import AsyncIterable
from dataclasses import fields, is_dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

from forkflow import (
    Correction,
    Doubt,
    EffectInfo,
    ErrorInfo,
    Filter,
    HeldCall,
    Progress,
    Remedy,
    StepInfo,
    WorkflowInfo,
    to_json,
)
from forkflow_console.text import FILTER_FIELDS, blanks

# These hold users' values, which keep their stored spelling: {"$decimal": "1.50"}.
_VALUES: dict[type, tuple[str, ...]] = {
    WorkflowInfo: ("input", "result", "attributes"),
    StepInfo: ("result",),
    EffectInfo: ("identity", "arguments", "result"),
    ErrorInfo: ("fields",),
    Correction: ("before", "after"),
    Doubt: ("arguments",),
    HeldCall: ("arguments", "source_arguments"),
    Filter: ("input", "attributes", "step_result"),
}


def print_document(data: object) -> None:
    print(json.dumps(data, default=as_object, indent=2))


async def print_array(items: AsyncIterable[object]) -> int:
    """One item a line, as they come. Returns how many there were."""
    count = 0
    async for item in items:
        print(",\n" if count else "[\n", json.dumps(item, default=as_object), sep="", end="")
        count += 1
    print("\n]" if count else "[]")
    return count


def as_object(item: Any) -> Any:
    if isinstance(item, datetime):
        return item.isoformat()
    if isinstance(item, Decimal):
        return str(item)
    if not is_dataclass(item):
        raise TypeError(f"A {type(item).__name__} has no JSON form.")
    data = {field.name: getattr(item, field.name) for field in fields(item)}
    data |= {name: json.loads(to_json(data[name])) for name in _VALUES.get(type(item), ())}
    if isinstance(item, Remedy):  # JSON has no blank, so the steps that need a result are listed apart
        options = {name: _without_blanks(value) for name, value in item.options.items()}
        return data | {"options": json.loads(to_json(options)), "results_needed": blanks(item.options, "results")}
    if isinstance(item, Filter):
        return {name: data[name] for name in FILTER_FIELDS if data[name] is not None}
    return data | {"remaining": item.remaining} if isinstance(item, Progress) else data


def _without_blanks(option: object) -> object:
    return {str(key): item for key, item in option.items() if item is not ...} if isinstance(option, dict) else option
