"""Copies a step's arguments. Replay skips the step, so a change that it made to them must not reach the workflow."""

from collections import Counter, OrderedDict, defaultdict, deque
from enum import Enum
from itertools import chain
from typing import Any

from forkflow.limits import MAX_NESTING
from forkflow.values.bulk import LARGE, Survey
from forkflow.values.conversions import built_in_conversion, convert, registration_of, variant_of
from forkflow.values.plans import plan_of
from forkflow.values.records import record_of
from forkflow.values.secrets import holds_secret, is_secret
from forkflow.values.tags import SCALARS, TEXTS

_IMMUTABLE = frozenset({*SCALARS, *TEXTS, bool, type(None), frozenset})


class _NotData(Exception):
    pass


def snapshot(value: Any, records: int = 0, may_use_plan: bool = True) -> Any:
    """Whatever isn't data is passed as it is, and so is a record that holds such a thing: that is a service.

    `records` counts those that the value is inside.
    """
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if kind is dict:
        return value | _copies(value, records)
    if kind is list or kind is tuple or kind is set:
        if len(value) >= LARGE and kind is list and (copy := _copy_in_bulk(value)):
            return copy
        return kind([item if type(item) in _IMMUTABLE else snapshot(item, records) for item in value])
    try:
        if records > MAX_NESTING and record_of(kind):  # it contains itself
            raise _NotData
        if may_use_plan and (plan := plan_of(kind)):
            return plan.copy(value, snapshot, records)
        return _snapshot_of_instance(value, records)
    except _NotData:
        if records:
            raise
        return value


def _snapshot_of_instance(value: Any, records: int) -> Any:
    kind = type(value)
    if isinstance(value, Enum):
        return value
    if (registration := registration_of(kind)) and registration.load:
        if built_in_conversion(kind):
            return value
        return convert(registration.load, snapshot(convert(registration.dump, value, kind)), kind)
    if record := record_of(kind):
        return record.duplicate(value, _copies(record.fields(value), records + 1))
    return _snapshot_of_variant(value, records)


def _copy_in_bulk(items: list[Any]) -> list[Any] | None:
    if (kinds := set(map(type, items))) <= _IMMUTABLE:
        return items.copy()
    if kinds == {dict} and _IMMUTABLE.issuperset(map(type, chain.from_iterable(map(dict.values, items)))):
        return [*map(dict.copy, items)]
    return survey.copy() if (survey := Survey(items, 0)).json else None


def copy_flat(value: Any) -> Any:
    return value.copy() if type(value) is dict else value


def take_copy(made: dict[int, Any], value: Any) -> Any:
    """`made` has copies by the id() of their originals. Each serves once, since a step may change it."""
    return made.pop(key) if (key := id(value)) in made else snapshot(value)


def _copies(items: dict[Any, Any], records: int) -> dict[Any, Any]:
    if _IMMUTABLE.issuperset(map(type, items.values())):
        return {}
    return {key: snapshot(item, records) for key, item in items.items() if type(item) not in _IMMUTABLE}


def _snapshot_of_variant(value: Any, records: int) -> Any:
    kind = type(value)
    if kind is deque:
        return deque(snapshot(list(value), records), value.maxlen)
    if is_secret(kind):
        return kind(snapshot(value.get_secret_value()))
    if kind is bytearray:
        return value.copy()
    if kind in (OrderedDict, defaultdict, Counter):
        duplicate = value.copy()
        for key, item in _copies(value, records).items():
            duplicate[key] = item
        return duplicate
    # Another library's container may be a live view of something, such as a cache.
    if records and not ((variant := variant_of(kind)) and variant.base in (*SCALARS, object)):
        raise _NotData
    return value


def is_data(value: Any) -> bool:
    try:
        snapshot(value, 1)
    except _NotData:
        return False
    return not holds_secret(value)  # a service's credentials may be replaced at any time
