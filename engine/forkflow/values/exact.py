"""One walk that gives both the tree to store and the workflow's copy, for a value that is exactly its annotation.

Loading such a value runs none of the application's code and converts nothing, so it can only come back as it is.
Any other value takes the whole round trip in codec.py, which also words the errors.
"""

import types
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, Literal, TypeAlias, Union, get_args, get_origin
from uuid import UUID

from forkflow.values.conversions import registration_of
from forkflow.values.flatten import FLAT, Flattener, is_plain_key
from forkflow.values.hints import class_hints
from forkflow.values.record import Record
from forkflow.values.records import record_of
from forkflow.values.tags import SCALARS, UNSET, Tree, untag

Plan: TypeAlias = Callable[[Any, Flattener, int], tuple[Tree, Any]]

_SHARED = frozenset({*FLAT, float, bytes, UUID, date, timedelta})  # the copy can be the same object


class Inexact(Exception):
    """The value isn't exactly its annotation, or the annotation has no plan."""


def plan_for(hint: Any, within: tuple[type, ...] = ()) -> Plan:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if hint is Any:
        return _plain
    if origin in (Union, types.UnionType) and len(arguments) == 2 and types.NoneType in arguments:
        other = plan_for(arguments[arguments[0] is types.NoneType], within)
        return lambda value, walk, depth: (None, None) if value is None else other(value, walk, depth)
    if origin is Literal and all(type(choice) is str for choice in arguments):
        return _scalar(str, arguments.__contains__)
    if origin is list:
        return _list(plan_for(arguments[0] if arguments else Any, within))
    if origin is dict and arguments[:1] in ((), (str,)):
        return _dict({}, plan_for(arguments[1] if arguments else Any, within))
    if not isinstance(hint, type) or hint in within or registration_of(hint):
        raise Inexact
    if hint is Decimal:
        return _scalar(hint, Decimal.is_finite)  # pydantic refuses the others
    if hint in _SHARED or hint in SCALARS or (issubclass(hint, Enum) and _has_flat_values(hint)):
        return _scalar(hint, None)
    if hasattr(hint, "__required_keys__") and not hint.__required_keys__ and not within:  # a workflow's input
        return _dict(
            {name: plan_for(each, (hint,)) for name, each in class_hints(hint, include_extras=True).items()}, _plain
        )
    if (record := record_of(hint)) and record.is_passive and not getattr(record, "serializer_fields", None):
        return _record(record, (*within, hint))
    raise Inexact


def _has_flat_values(enum: type[Enum]) -> bool:
    return all(type(member.value) in (str, int) for member in enum)


def _plain(value: Any, walk: Flattener, depth: int) -> tuple[Tree, Any]:
    walk.met_class = False
    tree = walk.flatten(value, depth)
    if walk.met_class:
        raise Inexact
    return tree, untag(tree)


def _scalar(kind: type, is_allowed: Callable[[Any], bool] | None) -> Plan:
    is_shared = kind in _SHARED or kind is Decimal or issubclass(kind, Enum)

    def plan(value: Any, walk: Flattener, depth: int) -> tuple[Tree, Any]:
        if type(value) is not kind or (is_allowed and not is_allowed(value)):
            raise Inexact
        tree = walk.flatten(value, depth)
        is_same = is_shared or (isinstance(value, datetime) and value.tzinfo is UTC)
        return tree, value if is_same else untag(tree)

    return plan


def _list(plan_item: Plan) -> Plan:
    def plan(value: Any, walk: Flattener, depth: int) -> tuple[Tree, Any]:
        if type(value) is not list:
            raise Inexact
        walk.spend(2 * len(value) + 1, depth)
        pairs = [plan_item(item, walk, depth + 1) for item in value]
        return [pair[0] for pair in pairs], [pair[1] for pair in pairs]

    return plan


def _dict(plans: dict[str, Plan], plan_other: Plan) -> Plan:
    def plan(value: Any, walk: Flattener, depth: int) -> tuple[Tree, Any]:
        if type(value) is not dict:
            raise Inexact
        tree, copy = {}, {}
        for key, item in value.items():
            if type(key) is not str or not is_plain_key(key):
                raise Inexact
            walk.spend(len(key) + 4, depth)
            tree[key], copy[key] = plans.get(key, plan_other)(item, walk, depth + 1)
        return tree, copy

    return plan


def _record(record: Record, within: tuple[type, ...]) -> Plan:
    cls, names, hints = record.cls, record.names, record.annotations(include_extras=True)
    plans = [(name, hints[name], plan_for(hints[name], within)) for name in names]
    plans = [(name, hint if hint in (*_SHARED, Decimal) else None, plan) for name, hint, plan in plans]

    def plan(value: Any, walk: Flattener, depth: int) -> tuple[Tree, Any]:
        if type(value) is not cls or tuple(fields := getattr(value, "__dict__", None) or record.fields(value)) != names:
            raise Inexact
        (tree, others), copies = walk.scalars(fields, depth), {}
        for name, shared, plan_field in plans:
            if (
                type(item := fields[name]) is not shared
                or name in others
                or (shared is Decimal and not item.is_finite())
            ):
                tree[name], copies[name] = plan_field(item, walk, depth + 1)
        if unset := record.unset(value):
            tree[UNSET] = unset
        return tree, record.duplicate(value, copies)

    return plan
