"""Checks that a value came back as it went in."""

from collections.abc import Callable
from datetime import datetime
from enum import Enum
from typing import Any

from forkflow.values.conversions import convert, registration_of, settings_of, variant_of
from forkflow.values.encryption import SECRET
from forkflow.values.flatten import FLAT, Flattener
from forkflow.values.record import Record
from forkflow.values.records import record_of
from forkflow.values.secrets import is_secret
from forkflow.values.tags import BadValue, Tree, a_type, load_at, spell_clock


class _InTheClear(Flattener):
    """An encrypted value is spelled differently each time."""

    def secret(self, value: Any, depth: int) -> Tree:
        return {SECRET: self.inside_secret(value, depth)}

    def hidden(self, tree: Tree) -> Tree:
        return tree


def compare(before: Any, after: Any) -> None:
    """Raise BadValue at the first place where `after` isn't `before`."""
    kind = type(before)
    if kind is not type(after):
        _compare_across_types(before, after)
    elif kind is list or kind is tuple:
        _compare_items(dict(enumerate(before)), dict(enumerate(after)))
    elif kind is dict:
        _compare_items(before, after)
        _compare_keys(before, after)
    elif kind is set or kind is frozenset:
        _compare_keys(before, after)
    elif isinstance(before, Enum):
        _check(before is after or before == after)
    elif registration := registration_of(kind):
        _compare_converted(registration.dump, before, after)
    elif record := record_of(kind):
        _compare_records(record, before, after)
    elif is_secret(kind):
        _check(are_same(before.get_secret_value(), after.get_secret_value()))
    elif variant := variant_of(kind):
        if settings_of(before) != settings_of(after):
            raise BadValue("would come back without its maxlen or default_factory. Use a list or a dict")
        _compare_converted(variant.dump, before, after)
    elif kind is datetime:  # in two zones, a repeated hour is never equal
        _check(spell_clock(before) == spell_clock(after))
    else:
        _check(repr(before) == repr(after) if _is_unequal_to_itself(before) else before == after)


def are_same(before: Any, after: Any) -> bool:
    try:
        compare(before, after)
    except BadValue:
        return False
    return True


def _check(is_same: bool) -> None:
    if not is_same:
        raise BadValue("would come back with another value")


def _compare_across_types(before: Any, after: Any) -> None:
    record, other = record_of(type(before)), record_of(type(after))
    if record and other and record.origin is other.origin:  # such as Page and Page[Money]
        _compare_records(record, before, after)
    elif (plain := _as_supported(before)) is not before:
        compare(plain, after)
    elif (plain := _as_supported(after)) is not after:
        compare(before, plain)
    else:
        raise BadValue(
            f"is {a_type(before)} and would come back as {a_type(after)}. Make the annotation name the value's own type"
        )


def _as_supported(value: Any) -> Any:
    kind = type(value)
    if isinstance(value, Enum) or registration_of(kind) or record_of(kind) or not (variant := variant_of(kind)):
        return value
    return convert(variant.dump, value, kind)


def _compare_converted(dump: Callable[[Any], Any], before: Any, after: Any) -> None:
    compare(convert(dump, before, type(before)), convert(dump, after, type(after)))


def _compare_records(record: Record, before: Any, after: Any) -> None:
    _compare_items(record.fields(before), record.fields(after))
    if record.hidden_state(before) != record.hidden_state(after):
        raise BadValue("has attributes outside its fields, which would be lost. Make them fields")
    if record.unset(before) != record.unset(after):
        raise BadValue("would come back with other fields marked as set")


def _compare_items(before: dict[Any, Any], after: dict[Any, Any]) -> None:
    if len(before) != len(after):
        raise BadValue("would come back with other items")
    for (key, item), copy in zip(before.items(), after.values(), strict=True):
        if type(item) not in FLAT or type(copy) is not type(item) or item != copy:
            load_at(key, lambda pair: compare(*pair), (item, copy))


def _compare_keys(before: Any, after: Any) -> None:
    if {type(key) for key in before} <= {str} >= {type(key) for key in after} and set(before) == set(after):
        return
    if _InTheClear(named=True).flatten(set(before)) != _InTheClear(named=True).flatten(set(after)):
        raise BadValue("has members or keys that would come back as another type. Annotate them")


def _is_unequal_to_itself(value: Any) -> bool:
    is_nan = getattr(value, "is_nan", None)  # a signalling Decimal NaN raises when compared
    return bool(is_nan() if is_nan else value != value)
