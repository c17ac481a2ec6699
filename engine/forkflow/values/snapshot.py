"""Copies a step's arguments. Replay skips the step, so a change that it made to them must not reach the workflow."""

from copy import copy
from enum import Enum
from typing import Any

from forkflow.values.records import NamedTuple, record_of
from forkflow.values.tags import SCALARS

_IMMUTABLE = frozenset({*SCALARS, bool, type(None), frozenset})


class _NotData(Exception):
    pass


def snapshot(value: Any, *, in_record: bool = False) -> Any:
    """Whatever isn't data is passed as it is, and so is a record that holds such a thing: that is a service."""
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if kind is dict:
        if _IMMUTABLE.issuperset(map(type, value.values())):
            return value.copy()
        return {key: snapshot(item, in_record=in_record) for key, item in value.items()}
    if kind is list or kind is tuple or kind is set:
        return kind([item if type(item) in _IMMUTABLE else snapshot(item, in_record=in_record) for item in value])
    if isinstance(value, Enum):
        return value
    if (record := record_of(kind)) is None:
        if in_record:
            raise _NotData
        return value
    try:
        fields = snapshot(record.fields(value), in_record=True)
    except _NotData:
        if in_record:
            raise
        return value
    if isinstance(record, NamedTuple):
        return record.construct(fields)
    duplicate = copy(value)
    for name in record.names:
        object.__setattr__(duplicate, name, fields[name])
    return duplicate


def is_data(value: Any) -> bool:
    try:
        snapshot(value, in_record=True)
    except _NotData:
        return False
    return True
