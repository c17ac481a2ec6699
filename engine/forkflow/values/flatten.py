"""From a Python value to a tree that orjson writes without changing it."""

from collections.abc import Callable
from decimal import Decimal
from enum import Enum
from inspect import isawaitable
from math import isfinite
from operator import length_hint
from typing import Any

import orjson

from forkflow.limits import MAX_NESTING, MAX_VALUE_BYTES, UNSTORABLE_CHARACTER
from forkflow.values.records import Model, Record, record_of
from forkflow.values.tags import CLASS, COLLECTIONS, DICT, ENUM, SCALARS, UNSET, BadValue, Tree, a_type

_AWAIT_IT = "Put an await before the call that gave it"
FLAT = frozenset({str, int, bool, type(None)})  # for each of these, equal means the same
_MOST_FLAT_CHARACTERS = MAX_VALUE_BYTES // 4
_LEAST_BYTES: dict[type, Callable[[Any], int]] = {
    bytes: len,
    int: lambda number: number.bit_length() // 4,
    Decimal: lambda number: len(str(number)),
}


class TooLarge(BadValue):
    def __init__(self) -> None:
        super().__init__(
            f"is past the limit of {MAX_VALUE_BYTES // 2**20} MiB for a value. "
            "Store the data elsewhere and pass a reference"
        )


class TooDeep(BadValue):
    def __init__(self) -> None:
        super().__init__(f"is past the limit of {MAX_NESTING} levels of nesting, or contains itself")


class Flattener:
    """Walks one value. With `named`, records and enums carry their class's name."""

    __slots__ = ("met_class", "named", "room")

    def __init__(self, *, named: bool = False) -> None:
        self.named = named
        self.met_class = False
        # Never more than the bytes that remain, so that the walk of a huge value stops early.
        self.room = MAX_VALUE_BYTES

    def flatten(self, value: Any, depth: int = 0) -> Tree:
        kind = type(value)
        if kind is str:
            self.room -= len(value)
            if self.room < 0:
                raise TooLarge
            if ("\0" not in value and value.isascii()) or not UNSTORABLE_CHARACTER.search(value):
                return value
        elif kind is int:
            if -(2**63) <= value < 2**64:
                return value
        elif value is None or kind is bool or (kind is float and isfinite(value)):
            return value
        elif kind is dict:
            return self.mapping(value, depth)
        elif kind is list:
            return self.items(value, depth)
        return self.tagged(value, depth)

    def tagged(self, value: Any, depth: int) -> Tree:
        kind = type(value)
        if kind in SCALARS:
            if measure := _LEAST_BYTES.get(kind):
                self.spend(measure(value), 0)
            tag, spell, _ = SCALARS[kind]
            return {tag: spell(value)}
        if kind in COLLECTIONS:
            items = self.items(value, depth)
            return {COLLECTIONS[kind]: items if kind is tuple else sorted(items, key=sorted_json)}
        if isinstance(value, Enum):
            self.met_class = True
            tree = self.flatten(value.value, depth)
            return {ENUM: [kind.__name__, tree]} if self.named else tree
        if record := record_of(kind):
            self.met_class = True
            return self.record(record, value, depth)
        return self.foreign(value, depth)

    def foreign(self, value: Any, depth: int) -> Tree:
        advice = "Use plain data, a dataclass, a pydantic model or an enum"
        raise BadValue(f"is {a_type(value)}, which can't be stored. {_AWAIT_IT if isawaitable(value) else advice}")

    def spend(self, size: int, depth: int) -> None:
        self.room -= size
        if self.room < 0:
            raise TooLarge
        if depth >= MAX_NESTING:
            raise TooDeep

    def items(self, items: Any, depth: int) -> list[Tree]:
        self.spend(2 * len(items) + 1, depth)
        trees: list[Tree] = []
        try:
            for item in items:
                trees.append(self.flatten(item, depth + 1))
        except BadValue as bad:
            raise bad.under(len(trees)) from None
        return trees

    def mapping(self, mapping: dict[Any, Any], depth: int) -> Tree:
        trees = {}
        self.spend(4 * len(mapping) + 1 + sum(map(length_hint, mapping)), depth)
        try:
            for key, item in mapping.items():
                trees[key] = self.flatten(item, depth + 1)
        except BadValue as bad:
            raise bad.under(key) from None
        for key in mapping:
            if type(key) is not str or not (key.isidentifier() or _is_plain_key(key)):
                return self.keyed(trees, depth)
        return trees

    def keyed(self, trees: dict[Any, Tree], depth: int) -> Tree:
        spelled = {sorted_json(self.flatten(key, depth + 1)): tree for key, tree in trees.items()}
        if len(spelled) < len(trees):
            raise BadValue("has keys that would be stored alike")
        return {DICT: spelled}

    def record(self, record: Record, value: Any, depth: int) -> Tree:
        fields = record.fields(value)
        tree = self.model(record, value, fields, depth) if isinstance(record, Model) else self.mapping(fields, depth)
        return {CLASS: record.cls.__name__, **tree} if self.named else tree

    def model(self, model: Model, value: Any, fields: dict[str, Any], depth: int) -> Tree:
        self.spend(len(fields), depth)
        tree = {}
        for name, item in fields.items():
            if not name.isidentifier() and not _is_plain_key(name):
                raise BadValue("is an extra field whose name can't be stored").under(name)
            try:
                tree[name] = self.flatten(item, depth + 1)
            except (TooLarge, TooDeep) as bad:
                raise bad.under(name) from None
            except BadValue as bad:
                try:
                    tree[name] = self.flatten(model.as_json(value, name), depth + 1)
                except (ValueError, KeyError):
                    raise bad.under(name) from None
        return {**tree, UNSET: unset} if (unset := model.unset(value)) else tree


def _is_plain_key(key: str) -> bool:
    return not key.startswith("$") and not UNSTORABLE_CHARACTER.search(key)


def is_flat(value: Any) -> bool:
    """Whether this is a short string, integer, boolean or None, or a dict of those. Most are, and need no walk."""
    characters = 0  # counted first, since orjson ends the process when it runs out of memory
    for part in value.values() if type(value) is dict else (value,):
        if type(part) is str:
            characters += len(part)
        elif type(part) not in FLAT:
            return False
    return characters <= _MOST_FLAT_CHARACTERS


def flat_json(value: Any, option: int = 0) -> str | None:
    """The JSON of flat values, unless something in them needs a tag."""
    try:
        text = orjson.dumps(value, option=option).decode()  # refuses keys that aren't exactly str
    except orjson.JSONEncodeError:
        return None
    return None if '"$' in text or "\\u0000" in text or len(text) > _MOST_FLAT_CHARACTERS else text


def sorted_json(tree: Tree) -> str:
    return orjson.dumps(tree, option=orjson.OPT_SORT_KEYS).decode()


def tree_json(tree: Tree) -> str:
    data = orjson.dumps(tree)
    if len(data) > MAX_VALUE_BYTES:
        raise TooLarge
    return data.decode()
