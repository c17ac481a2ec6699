"""A Filter from text fields, and back."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

import forkflow
from forkflow import Filter
from forkflow_console.text.fields import FieldError, Fields, Reader, one, parse_flag, read_field, read_fields
from forkflow_console.text.times import parse_time
from forkflow_console.text.values import parse_mapping


def _choices(texts: list[str]) -> list[str]:
    """Only words of ours are split at commas. A name or an id may hold one."""
    return [word.strip() for text in texts for word in text.split(",")]


_READERS: dict[str, Reader] = {
    "workflow": list,
    "status": _choices,
    **dict.fromkeys(("version", "queue", "key", "ids", "failed_step"), list),
    **dict.fromkeys(("parent", "id_prefix", "error", "cause", "recovery", "forked_in"), one(str)),
    **dict.fromkeys(("created_after", "created_before", "finished_after", "finished_before"), one(parse_time)),
    **dict.fromkeys(("attributes", "input", "step_result"), parse_mapping),
    **dict.fromkeys(("superseded", "unrecovered"), one(parse_flag)),
    "skip_reason": _choices,
}
FILTER_FIELDS = tuple(_READERS)


def filter_from_fields(fields: Fields) -> Filter:
    """Empty text is an error, or an unset shell variable would select everything. Drop a form's blanks first."""
    given, filter = read_fields(fields, _READERS), Filter()
    for name in sorted(given, key=lambda name: (name == "ids", name)):  # one by one, so that an error names its field
        filter = read_field(name, partial(_with, filter, name), given[name])
    return filter


def _with(filter: Filter, name: str, value: Any) -> Filter:
    return replace(filter, **{name: value})


def filter_to_fields(filter: Filter) -> list[tuple[str, str]]:
    """The fields that `filter_from_fields` turns into this filter again. Times come out as timestamps."""
    return [(name, text) for name in FILTER_FIELDS for text in _spell(name, getattr(filter, name))]


def _spell(name: str, value: object) -> list[str]:
    match value:
        case None:
            return []
        case bool():
            return [str(value).lower()]
        case datetime():
            return [value.isoformat().replace("+00:00", "Z")]
        case Mapping():
            return [forkflow.to_json(value)]
        case ():
            raise FieldError(name, "An empty list selects nothing, which fields can't say.")
        case tuple():
            return [str(item) for item in value]
    return [str(value)]
