"""A digest of a call's arguments that is the same in every process and survives harmless changes of code."""

import re
from collections import deque
from collections.abc import Mapping, Set
from pathlib import PurePath
from typing import Any

import orjson
from xxhash import xxh3_64_intdigest

from forkflow.errors import UnstorableValue
from forkflow.limits import FORK_MARK
from forkflow.values.flatten import Flattener, flat_json, is_flat, sorted_json
from forkflow.values.records import Record, made_up_fields
from forkflow.values.tags import DICT, SCALARS, BadValue, Tree

_SORTED = orjson.OPT_SORT_KEYS
_FORK_SUFFIX = re.compile(rf"{FORK_MARK}\d+".encode())

# Standard types that aren't storable, but are data, and whose text says all of it.
_DATA_MODULES = ("fractions", "ipaddress", "pydantic.networks", "pydantic_core._pydantic_core")


class Canonical(Flattener):
    """Leaves out class names, order in mappings, fields at their default, and whatever isn't data."""

    __slots__ = ()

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
            tree = self.flatten(item, depth + 1)
            if tree is None and item is not None:
                continue
            if name not in defaults or sorted_json(tree) != sorted_json(self.flatten(defaults[name], depth + 1)):
                trees[name] = tree
        return trees

    def foreign(self, value: Any, depth: int) -> Tree:
        if isinstance(value, dict | Mapping):
            return self.mapping(dict(value), depth)
        if isinstance(value, list | tuple | deque):
            return self.items(value, depth)
        if isinstance(value, Set):
            return self.tagged(set(value), depth)
        if isinstance(value, bytearray | memoryview) or hasattr(type(value), "__array_interface__"):
            return self.tagged(bytes(value) if isinstance(value, bytearray) else value.tobytes(), depth)
        if isinstance(value, (*SCALARS, PurePath, complex, range)) or type(value).__module__ in _DATA_MODULES:
            return self.flatten(str(value), depth)
        return None


def digest_arguments(arguments: dict[str, Any], defaults: dict[str, Any]) -> int:
    """Digest arguments by parameter name. Raises BadValue for data past the limits."""
    return digest(Canonical().changed(arguments, defaults, -1))


def digest_of_call(name: str, arguments: dict[str, Any], defaults: dict[str, Any]) -> int:
    return digest_and_marks(name, arguments, defaults)[0]


def digest_and_marks(name: str, arguments: dict[str, Any], defaults: dict[str, Any]) -> tuple[int, int | None]:
    """The marks are a Bloom filter of the single arguments, from which `changed_arguments` can name one."""
    if not defaults and all(map(is_flat, arguments.values())) and (text := flat_json(arguments, _SORTED)):
        trees = arguments
    else:
        trees = _trees(name, arguments, defaults)
        text = sorted_json(trees)
    if len(trees) < 2:  # the digest itself says as much
        return _hash(text), None
    marks = 0
    for argument in trees.items():
        marks |= _mark(argument)
    return _hash(text), marks


def changed_arguments(
    arguments: dict[str, Any], defaults: dict[str, Any], digest_was: int, marks: int | None
) -> list[str]:
    """Those that the recorded call didn't have. None are named if it had more, or if it is too old to say."""
    trees = _trees("", arguments, defaults)
    if marks is not None:
        return [name for name, tree in trees.items() if _mark((name, tree)) & ~marks]
    same = [name for name, tree in trees.items() if digest({name: tree}) == digest_was]
    return [name for name in trees if name not in same] if same or len(trees) == 1 or digest_was == digest({}) else []


def _trees(name: str, arguments: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Tree]:
    try:
        trees: dict[str, Tree] = Canonical().changed(arguments, defaults, -1)
    except BadValue as bad:
        raise UnstorableValue(f"An argument of {name!r} {bad.problem}.") from None
    return trees


def _mark(argument: tuple[str, Tree]) -> int:
    data = orjson.dumps(argument, option=_SORTED)
    bits = xxh3_64_intdigest(_FORK_SUFFIX.sub(b"", data) if b"~" in data else data)
    return 1 << bits % 63 | 1 << (bits >> 16) % 63 | 1 << (bits >> 32) % 63 | 1 << (bits >> 48) % 63


def digest(tree: Tree) -> int:
    return _hash(sorted_json(tree))


def _hash(text: str) -> int:
    """64 bits, signed as PostgreSQL's bigint is. A workflow's id counts as the same in its forks."""
    data = text.encode()
    return xxh3_64_intdigest(_FORK_SUFFIX.sub(b"", data) if "~" in text else data) - 2**63
