"""A digest of a call's arguments that is the same in every process and survives harmless changes of code."""

import re
from collections import deque
from collections.abc import AsyncGenerator, Iterator, Mapping, Set
from contextlib import suppress
from functools import reduce
from io import IOBase
from operator import or_
from pathlib import PurePath
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import orjson
from xxhash import xxh3_64_intdigest, xxh32_digest

from forkflow.errors import UnstorableValue
from forkflow.limits import FORK_MARK
from forkflow.tuples import constructor
from forkflow.values.conversions import convert, registration_of, variant_of
from forkflow.values.encryption import SECRET
from forkflow.values.flatten import FLAT, Flattener, are_flat, flat_json, respell_exponents, sorted_json
from forkflow.values.generating import Inexact
from forkflow.values.plans import DEEPEST_PLAN, plan_of
from forkflow.values.record import Record, made_up_fields
from forkflow.values.records import Attrs, Struct, record_of
from forkflow.values.salts import hash_to_store
from forkflow.values.secrets import is_secret
from forkflow.values.snapshot import is_data
from forkflow.values.tags import DICT, SCALARS, BadValue, Tree

_SORTED = orjson.OPT_SORT_KEYS
_TILDE = ord("~")
_BITS = [1 << byte % 63 for byte in range(256)]  # of a signed bigint
_FORK_SUFFIX = re.compile(rf"{FORK_MARK}\d+".encode())

# Standard types that aren't storable, but are data, and whose text says all of it.
_DATA_MODULES = ("fractions", "ipaddress", "pydantic.networks", "pydantic_core._pydantic_core")


class Digests(NamedTuple):
    value: int
    trees: Mapping[str, Tree] = {}  # of the single arguments
    earlier: tuple[int, ...] = ()  # what format 1 may have recorded for the same call, the likeliest first
    iterator: str | None = None  # the class of an argument that can be read only once
    flat: bytes | None = None  # the arguments' JSON, if they are flat and it has them all
    copies: dict[int, Any] | None = None  # of the arguments that were copied in the same pass, by id()


_new_digests = constructor(Digests)


class Canonical(Flattener):
    """Leaves out class names, order in mappings, fields at their default, and whatever isn't data."""

    order = _SORTED  # of a dict's keys

    # What the walk met, beside the tree that it gives.
    differs_from_format_1 = False
    iterator: str | None = None

    def in_bulk(self, value: Any, depth: int) -> Tree:
        return (data := self.surveyed(value, depth, self.order)) and orjson.Fragment(data)

    def tagged(self, value: Any, depth: int) -> Tree:
        if depth < DEEPEST_PLAN and (plan := plan_of(type(value))) and not made_up_fields.get():
            return plan.digest(value, self, depth)
        return super().tagged(value, depth)

    def instance(self, value: Any, depth: int) -> Tree:
        kind = type(value)
        if kind is ZoneInfo and value.key is None:  # read from a file, so it has no name to compare
            return self.foreign(value, depth)
        if registration_of(kind):
            return self.newly_read(value, depth)
        if record := record_of(kind):
            if type(record) is not Attrs and type(record) is not Struct:
                return self.record(record, value, depth)
            if is_data(value):  # or else it is a service, whose state may change
                return self.newly_read(value, depth)
        elif is_secret(kind):
            return self.newly_read(value, depth)
        elif kind is not range and (variant := variant_of(kind)):
            self.differs_from_format_1 = True
            with suppress(BadValue):
                return self.flatten(convert(variant.dump, value, kind), depth)
        return self.foreign(value, depth)

    def newly_read(self, value: Any, depth: int) -> Tree:
        """An instance of a class that format 1 couldn't read."""
        self.differs_from_format_1 = True
        return super().instance(value, depth)

    def secret(self, value: Any, depth: int) -> Tree:
        return {SECRET: sorted_json(self.inside_secret(value, depth))}

    def keyed(self, trees: dict[Any, Tree], depth: int) -> Tree:
        # Keys that aren't data all look alike, so each entry is digested whole.
        return {DICT: sorted(digest([self.flatten(key, depth + 1), tree]) for key, tree in trees.items())}

    def record(self, record: Record, value: Any, depth: int) -> Tree:
        fields = record.fields(value)
        if made_up := made_up_fields.get():
            fields = {name: item for name, item in fields.items() if (name, id(item)) not in made_up}
        return self.changed(fields, record.constant_defaults, depth)

    def changed(self, fields: dict[str, Any], defaults: dict[str, Any], depth: int) -> Tree:
        self.spend(len(fields), depth)
        trees = {}
        for name, item in fields.items():
            if (tree := self.flatten(item, depth + 1)) is not None or item is None:
                trees[name] = tree
        for name in defaults:
            if name in trees and self.is_default(fields[name], trees[name], defaults[name], depth):
                del trees[name]
        return trees

    def is_default(self, item: Any, tree: Tree, default: Any, depth: int) -> bool:
        if default is None:
            return tree is None
        if type(item) is type(default) and type(item) in FLAT:
            return bool(item == default)
        return sorted_json(tree) == sorted_json(self.flatten(default, depth + 1))

    def foreign(self, value: Any, depth: int) -> Tree:
        if isinstance(value, dict | Mapping):
            return self.mapping(dict(value), depth)
        if isinstance(value, list | tuple | deque):
            return self.items(value, depth)
        if isinstance(value, Set):
            return self.tagged(set(value), depth)
        is_array = hasattr(type(value), "__array_interface__")
        if is_array and getattr(getattr(value, "dtype", None), "hasobject", False):
            return self.flatten(value.tolist(), depth)  # its bytes are memory addresses
        if isinstance(value, bytearray | memoryview) or is_array:
            return self.tagged(bytes(value) if isinstance(value, bytearray) else value.tobytes(), depth)
        if isinstance(value, (*SCALARS, PurePath, complex, range)) or type(value).__module__ in _DATA_MODULES:
            return self.flatten(str(value), depth)
        if isinstance(value, Iterator | AsyncGenerator) and not isinstance(value, IOBase):
            self.iterator = type(value).__name__
        return None


class Salted(Canonical):
    """For a digest that is stored, and not only compared in memory."""

    def secret(self, value: Any, depth: int) -> Tree:
        return {SECRET: hash_to_store(super().secret(value, depth)[SECRET])}


class _Copying(Salted):
    """Also copies each argument that is exactly its class's annotations, which saves the step a second walk."""

    def __init__(self) -> None:
        super().__init__()
        self.copies: dict[int, Any] = {}

    def tagged(self, value: Any, depth: int) -> Tree:
        if not depth and (plan := plan_of(type(value))) and plan.is_typed_throughout and not made_up_fields.get():
            room = self.room
            try:
                tree, self.copies[id(value)] = plan.digest_and_copy(value, self, 0)
                return tree
            except (Inexact, BadValue):
                self.room = room
        return super().tagged(value, depth)


class Format1(Canonical):
    """Reads only what format 1 read. Its digests are in stored histories, and in keys that providers hold."""

    def instance(self, value: Any, depth: int) -> Tree:
        record = record_of(type(value))
        if record and not isinstance(record, Attrs | Struct):
            return self.record(record, value, depth)
        return self.foreign(value, depth)


def digest_arguments(arguments: dict[str, Any], defaults: dict[str, Any]) -> int:
    """Digest arguments by parameter name. Raises BadValue for data past the limits."""
    return digest(Canonical().changed(arguments, defaults, -1))


def digest_of_task(arguments: dict[str, Any]) -> int:
    """Names a task, and so is part of its calls' keys. Raises BadValue for data past the limits."""
    return digest(Format1().changed(arguments, {}, -1))


def digest_of_call(name: str, arguments: dict[str, Any], defaults: dict[str, Any]) -> int:
    return digests_of_call(name, arguments, defaults).value


def digests_of_call(name: str, arguments: dict[str, Any], defaults: dict[str, Any]) -> Digests:
    if not defaults and are_flat(arguments.values()) and (flat := flat_json(arguments, _SORTED)):
        return _new_digests(_hash(flat), arguments, flat=flat)
    reader = _Copying()
    trees = _trees(name, arguments, defaults, reader)
    if not (reader.may_have_exponent or reader.differs_from_format_1):
        value = _hash(orjson.dumps(trees, option=_SORTED))
        return _new_digests(value, trees, iterator=reader.iterator, copies=reader.copies)
    texts = [text := sorted_json(trees)]
    if reader.differs_from_format_1:
        with suppress(BadValue):
            texts = [sorted_json(Format1().changed(arguments, defaults, -1))]
    if "e+" in texts[0]:  # before 3.11.7, orjson wrote no plus sign
        texts.append(respell_exponents(texts[0], "e"))
    earlier = tuple(_hash(each.encode()) for each in texts) if texts != [text] else ()
    return Digests(_hash(text.encode()), trees, earlier, reader.iterator, copies=reader.copies)


def marks_of(trees: Mapping[str, Tree]) -> int:
    """A Bloom filter of several arguments, from which `changed_arguments` can name one."""
    return reduce(or_, map(_mark, trees.items()))


def changed_arguments(
    arguments: dict[str, Any], defaults: dict[str, Any], digest_was: int, marks: int | None
) -> list[str]:
    """Those that the recorded call didn't have. None are named if it had more, or if it is too old to say."""
    trees = _trees("", arguments, defaults, Salted())
    if marks is not None:
        return [name for name, tree in trees.items() if _mark((name, tree)) & ~marks]
    same = [name for name, tree in trees.items() if digest({name: tree}) == digest_was]
    return [name for name in trees if name not in same] if same or len(trees) == 1 or digest_was == digest({}) else []


def _trees(name: str, arguments: dict[str, Any], defaults: dict[str, Any], reader: Canonical) -> dict[str, Tree]:
    if "self" in arguments and not is_data(arguments["self"]):  # a service, whose methods may change its state
        arguments = {name: value for name, value in arguments.items() if name != "self"}
        reader.differs_from_format_1 = True
    try:
        trees: dict[str, Tree] = reader.changed(arguments, defaults, -1)
    except BadValue as bad:
        raise UnstorableValue(f"An argument of {name!r} {bad.problem}.") from None
    return trees


def _mark(argument: tuple[str, Tree]) -> int:
    data = orjson.dumps(argument, option=_SORTED)
    a, b, c, d = xxh32_digest(_FORK_SUFFIX.sub(b"", data) if _TILDE in data else data)
    return _BITS[a] | _BITS[b] | _BITS[c] | _BITS[d]


def digest(tree: Tree) -> int:
    return _hash(sorted_json(tree).encode())


def digest_without_floats(tree: Tree) -> int:
    return _hash(orjson.dumps(tree))


def _hash(data: bytes) -> int:
    """64 bits, signed as PostgreSQL's bigint is. A workflow's id counts as the same in its forks."""
    return xxh3_64_intdigest(_FORK_SUFFIX.sub(b"", data) if _TILDE in data else data) - 2**63
