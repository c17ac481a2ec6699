"""From a Python value to a tree that orjson writes without changing it."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime
from enum import Enum
from inspect import isawaitable
from math import isfinite
from operator import length_hint
from typing import Any

import orjson

from forkflow.limits import MAX_NESTING, MAX_VALUE_BYTES, UNSTORABLE_CHARACTER
from forkflow.values.bulk import LARGE, Survey, plain_json
from forkflow.values.conversions import convert, registration_of, variant_of
from forkflow.values.encryption import SECRET, SET_A_KEY, encrypt_tree, keys
from forkflow.values.models import Model
from forkflow.values.record import Record
from forkflow.values.records import marks_of, record_of
from forkflow.values.secrets import Masked, encrypt_secret, is_secret
from forkflow.values.tags import (
    COLLECTIONS,
    DICT,
    ENUM,
    SCALARS,
    SERIALIZED,
    TEXTS,
    UNSET,
    BadValue,
    Tree,
    a_type,
    load_at,
)

_AWAIT_IT = "Put an await before the call that gave it"
USE_A_KNOWN_TYPE = "Use plain data, a dataclass, a model or an enum, or call forkflow.register_type"
FLAT = frozenset({str, int, bool, type(None)})  # for each of these, equal means the same
_DOLLAR = ord("$")  # a search for one byte is far quicker than one for two
_MOST_FLAT_CHARACTERS = MAX_VALUE_BYTES // 4
_MAY_HAVE_EXPONENT = re.compile(r"e[-+]?\d+(?:[,\]}]|$)")
_STRING_OR_EXPONENT = re.compile(r'"(?:[^"\\]++|\\.)*+"|([\d.]++e[-+]?\d+)')
_LEAST_BYTES: dict[type, Callable[[Any], int]] = {
    bytes: len,
    int: lambda number: number.bit_length() // 4,
}


class FinalBadValue(BadValue):
    """No other spelling of the value may be tried."""


class TooLarge(FinalBadValue):
    def __init__(self) -> None:
        super().__init__(
            f"is past the limit of {MAX_VALUE_BYTES // 2**20} MiB for a value. "
            "Store the data elsewhere and pass a reference"
        )


class TooDeep(FinalBadValue):
    def __init__(self) -> None:
        super().__init__(f"is past the limit of {MAX_NESTING} levels of nesting, or contains itself")


class Flattener:
    """Walks one value. With `named`, records and enums carry their class's name."""

    # Most walks change few of these, so an instance gets them only when it does.
    met_class = met_time = in_model = may_have_exponent = False
    room = MAX_VALUE_BYTES  # never more than the bytes that remain, so that the walk of a huge value stops early
    _surveyed_in_vain = 0

    def __init__(self, *, named: bool = False) -> None:
        self.named = named

    def flatten(self, value: Any, depth: int = 0) -> Tree:
        kind = type(value)
        if kind is str:
            self.room -= len(value)
            if self.room < 0:
                raise TooLarge
            if "\0" not in value and (value.isascii() or _is_unicode(value)):
                return value
        elif kind is int:
            if -(2**63) <= value < 2**64:
                return value
        elif value is None or kind is bool:
            return value
        elif kind is float:
            if isfinite(value):
                self.may_have_exponent |= not 1e-4 <= abs(value) < 1e15 and value != 0
                return value
        elif kind is dict or kind is list:
            if len(value) >= LARGE and (tree := self.in_bulk(value, depth)) is not None:
                return tree
            return self.mapping(value, depth) if kind is dict else self.items(value, depth)
        return self.tagged(value, depth)

    def tagged(self, value: Any, depth: int) -> Tree:
        kind = type(value)
        if kind in SCALARS:
            if measure := _LEAST_BYTES.get(kind):
                self.spend(measure(value), 0)
            tag, spell, _ = SCALARS[kind]
            spelled = spell(value)
            if not measure:
                self.room -= len(spelled)
                if self.room < 0:
                    raise TooLarge
            return {tag: spelled}
        if kind in COLLECTIONS:
            items = self.items(value, depth)
            return {COLLECTIONS[kind]: items if kind is tuple else sorted(items, key=sorted_json)}
        self.met_class = True
        return self.enum(value, depth) if isinstance(value, Enum) else self.instance(value, depth)

    def enum(self, value: Enum, depth: int) -> Tree:
        tree = self.flatten(value.value, depth)
        return {ENUM: [type(value).__name__, tree]} if self.named else tree

    def instance(self, value: Any, depth: int) -> Tree:
        kind = type(value)
        if registration := registration_of(kind):
            self.spend(0, depth)
            return self.flatten(convert(registration.dump, value, kind), depth + 1)
        if record := record_of(kind):
            return self.record(record, value, depth)
        if is_secret(kind):
            return self.secret(value, depth)
        if kind in TEXTS:  # in a model, as pydantic spells it
            text = self.flatten(str(value), depth)
            return text if self.in_model and not self.named else {TEXTS[kind][0]: text}
        if variant := variant_of(kind):
            if kind is range:  # before it becomes a list
                self.spend(len(value[: MAX_VALUE_BYTES + 1]), 0)
            return self.flatten(convert(variant.dump, value, kind), depth)
        return self.foreign(value, depth)

    def secret(self, value: Any, depth: int) -> Tree:
        if not keys():
            raise FinalBadValue(f"is {a_type(value)}, which is stored encrypted, and {SET_A_KEY}")
        return {SECRET: encrypt_secret(type(value), self.inside_secret(value, depth))}

    def inside_secret(self, value: Any, depth: int) -> Tree:
        self.spend(0, depth)
        was_in_model, self.in_model = self.in_model, False
        try:
            return self.flatten(value.get_secret_value(), depth + 1)
        except BadValue:  # whose path and problem may quote the secret
            raise FinalBadValue(f"is {a_type(value)} whose value can't be stored. {USE_A_KNOWN_TYPE}") from None
        finally:
            self.in_model = was_in_model

    def hidden(self, tree: Tree) -> Tree:
        """A field that its model's serializer hides, and that couldn't be rebuilt from what that gives."""
        if not keys():
            raise FinalBadValue(f"is hidden by its model's serializer, so it is stored encrypted, and {SET_A_KEY}")
        return encrypt_tree(tree)

    def foreign(self, value: Any, depth: int) -> Tree:
        if type(value) is Masked:
            raise FinalBadValue("is the mask of an encrypted value. Pass the value itself")
        advice = _AWAIT_IT if isawaitable(value) else USE_A_KNOWN_TYPE
        raise BadValue(f"is {a_type(value)}, which can't be stored. {advice}")

    def spend(self, size: int, depth: int) -> None:
        self.room -= size
        if self.room < 0:
            raise TooLarge
        if depth >= MAX_NESTING:
            raise TooDeep

    def classless(self, value: Any, depth: int) -> Tree:
        """Raises BadValue if an annotation would be needed to load it."""
        self.met_time |= type(value) is datetime
        tree = self.flatten(value, depth)
        if self.met_class:
            raise BadValue("has a class")
        return tree

    def in_bulk(self, value: Any, depth: int) -> Tree:
        """The tree of a large list or dict, or None if it needs a walk."""
        return value if self.surveyed(value, depth) else None

    def surveyed(self, value: Any, depth: int, option: int = 0) -> bytes | None:
        if self._surveyed_in_vain > MAX_VALUE_BYTES:  # as when a list contains itself
            return None
        if (survey := Survey(value, depth, option)).json:
            self.spend(survey.size, depth)
            self.may_have_exponent |= survey.may_have_exponent
        else:
            self._surveyed_in_vain += survey.size
        return survey.json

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
            if type(key) is not str or not (key.isidentifier() or is_plain_key(key)):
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
        marks = self.class_marks(record, value)
        return marks | tree if marks else tree

    def class_marks(self, record: Record, value: Any) -> dict[str, Tree]:
        return marks_of(record) if self.named else {}

    def model(self, model: Model, value: Any, fields: dict[str, Any], depth: int) -> Tree:
        self.spend(len(fields), depth)
        tree: dict[str, Tree] = {}
        serialized = model.two_way_fields and model.serialized(value, fields)
        was_in_model, self.in_model = self.in_model, True
        for name, item in fields.items():
            if not name.isidentifier() and not is_plain_key(name):
                raise BadValue("is an extra field whose name can't be stored").under(name)
            try:
                tree[name] = self.flatten(serialized[name] if serialized and name in serialized else item, depth + 1)
            except FinalBadValue as bad:
                raise bad.under(name) from None
            except BadValue as bad:
                try:
                    tree[name] = self.flatten(model.as_json(value, name), depth + 1)
                except (ValueError, KeyError, BadValue):
                    raise bad.under(name) from None
        self.in_model = was_in_model
        for name in model.hidden(value, fields, serialized or ()) if model.serializer_fields else ():
            tree[name] = load_at(name, self.hidden, tree[name])
        if serialized:
            tree[SERIALIZED] = sorted(serialized)
        if unset := model.unset(value):
            tree[UNSET] = unset
        return tree


def _is_unicode(text: str) -> bool:
    """Whether it has no lone surrogate. A search for one takes six times as long."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def is_plain_key(key: str) -> bool:
    return not key.startswith("$") and not UNSTORABLE_CHARACTER.search(key)


def are_flat(values: Iterable[Any]) -> bool:
    """Whether each is a short string, integer, boolean or None, or a dict of those. Most are, and need no walk."""
    characters = 0  # counted first, since orjson ends the process when it runs out of memory
    for value in values:
        for part in value.values() if type(value) is dict else (value,):
            if type(part) is str:
                characters += len(part)
            elif type(part) not in FLAT:
                return False
    return characters <= _MOST_FLAT_CHARACTERS


def flat_json(value: Any, option: int = 0) -> bytes | None:
    """The JSON of flat values, unless something in them needs a tag."""
    data = plain_json(value, option)
    if not data or len(data) > _MOST_FLAT_CHARACTERS:
        return None
    return None if _DOLLAR in data and data.rfind(b'"$') >= 0 else data


def sorted_json(tree: Tree) -> str:
    """JSON for digests, which spells exponents itself, since orjson's spelling has changed between releases."""
    return respell_exponents(orjson.dumps(tree, option=orjson.OPT_SORT_KEYS).decode(), "e+")


def respell_exponents(text: str, positive: str) -> str:
    def respell(found: re.Match[str]) -> str:
        if not found[1]:
            return found[0]
        return repr(float(found[1])).replace("e-0", "e-").replace("e+", positive)

    return _STRING_OR_EXPONENT.sub(respell, text) if _MAY_HAVE_EXPONENT.search(text) else text


def tree_json(tree: Tree) -> str:
    data = orjson.dumps(tree)
    if len(data) > MAX_VALUE_BYTES:
        raise TooLarge
    return data.decode()
