"""A call's arguments as the ledger shows them."""

from typing import Any

import orjson

from forkflow.errors import UnstorableValue
from forkflow.values.digest import Canonical, digest
from forkflow.values.flatten import Flattener, flat_json, is_flat, tree_json
from forkflow.values.records import Record
from forkflow.values.tags import BadValue, Tree, untag


class _Describer(Canonical):
    """Reads what a digest reads, but keeps every field and key, and notes what it can't read."""

    __slots__ = ("unreadable",)

    def __init__(self) -> None:
        super().__init__()
        self.unreadable: list[str] = []

    def keyed(self, trees: dict[Any, Tree], depth: int) -> Tree:
        try:
            return Flattener.keyed(self, trees, depth)
        except BadValue:  # keys that can't be read look alike
            return list(trees.values())

    def record(self, record: Record, value: Any, depth: int) -> Tree:
        return self.mapping(record.fields(value), depth)

    def foreign(self, value: Any, depth: int) -> Tree:
        if (tree := super().foreign(value, depth)) is not None:
            return tree
        self.unreadable.append(type(value).__name__)
        return f"<{type(value).__name__}>"


def describe_arguments(step: str, arguments: dict[str, Any]) -> tuple[str, list[str]]:
    """Their JSON, and the classes in them that can't be read, each of which is spelled "<Class>"."""
    if all(map(is_flat, arguments.values())) and (text := flat_json(arguments)):
        return text, []
    describer = _Describer()
    try:
        return tree_json(describer.mapping(arguments, -1)), describer.unreadable
    except BadValue as bad:
        raise UnstorableValue(f"An argument of {step!r} {bad.problem}.") from None


def fingerprint(tree: Tree) -> int:
    """Equal for equal values, whether they were stored as a result or as an argument."""
    return digest(Canonical().flatten(untag(tree)))


def fingerprints(stored_arguments: str | None) -> dict[str, int]:
    return {name: fingerprint(tree) for name, tree in orjson.loads(stored_arguments or "{}").items()}
