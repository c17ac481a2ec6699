"""A Filter from text fields, and back."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

import forkflow
from forkflow import Filter, InvalidArgument
from forkflow_console.text.fields import FieldError, Fields, Reader, one, parse_flag, read_field, read_fields
from forkflow_console.text.times import parse_relative_time, parse_time, spell_time
from forkflow_console.text.values import parse_contents


def _choices(texts: list[str]) -> list[str]:
    """Only words of ours are split at commas. A name or an id may hold one."""
    return [word.strip() for text in texts for word in text.split(",")]


def _names(texts: list[str]) -> list[str]:
    """The spaces around a name are seldom part of it, but may be."""
    return list(dict.fromkeys(each for text in texts for each in (text, text.strip() or text)))


TIME_FIELDS = ("created_after", "created_before", "finished_after", "finished_before")
_READERS: dict[str, Reader] = {
    "workflow": _names,
    "status": _choices,
    **dict.fromkeys(("version", "queue", "key"), _names),
    "ids": list,
    "failed_step": _names,
    **dict.fromkeys(("parent", "id_prefix"), one(str)),
    "error": one(lambda text: text.strip().rstrip("…")),  # as a page shortens it
    **dict.fromkeys(("cause", "recovery", "forked_in"), one(str.strip)),
    **dict.fromkeys(TIME_FIELDS, one(parse_time)),
    **dict.fromkeys(("attributes", "input", "step_result"), parse_contents),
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
    try:
        return replace(filter, **{name: value})
    except InvalidArgument as error:  # each tool names the field in its own way
        raise InvalidArgument(error.problem.replace(f"Filter's {name}", "It")) from None


def with_fixed_times(fields: Fields) -> list[tuple[str, str]]:
    """Times such as `2h` as timestamps, so that the fields select the same workflows tomorrow."""
    return [
        (name, spell_time(moment) if name in TIME_FIELDS and (moment := parse_relative_time(text)) else text)
        for name, text in fields
    ]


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
            return [spell_time(value)]
        case Mapping() | list():
            return [forkflow.to_json(value)]
        case ():
            raise FieldError(name, "An empty list selects nothing, which fields can't say.")
        case tuple():
            return [str(item) for item in value]
    return [str(value)]
