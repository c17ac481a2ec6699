"""A call's arguments as the ledger shows them."""

from typing import Any

import orjson

from forkflow.errors import UnstorableValue
from forkflow.values.digest import Canonical, digest
from forkflow.values.encryption import keys
from forkflow.values.flatten import Flattener, are_flat, flat_json, tree_json
from forkflow.values.models import Model
from forkflow.values.plans import DEEPEST_PLAN, plan_of
from forkflow.values.record import Record
from forkflow.values.salts import are_secrets_left_out
from forkflow.values.tags import BadValue, Tree, untag


class _Describer(Canonical):
    """Reads what a digest reads, but keeps every field and key, and notes what it can't read."""

    order = 0

    def __init__(self, as_format_1: bool, compares_digests: bool) -> None:
        super().__init__()
        self.as_format_1, self.compares_digests = as_format_1, compares_digests
        self.unreadable: list[str] = []

    def tagged(self, value: Any, depth: int) -> Tree:
        if depth < DEEPEST_PLAN and (plan := plan_of(type(value))) and not plan.has_serializers:
            return plan.describe(value, self, depth)
        return Flattener.tagged(self, value, depth)

    def newly_read(self, value: Any, depth: int) -> Tree:
        if self.as_format_1:
            self.unreadable.append(type(value).__name__)
        return super().newly_read(value, depth)

    def secret(self, value: Any, depth: int) -> Tree:
        if self.compares_digests and are_secrets_left_out():
            self.unreadable.append(type(value).__name__)
        return Flattener.secret(self, value, depth) if keys() else "<secret>"

    def keyed(self, trees: dict[Any, Tree], depth: int) -> Tree:
        try:
            return Flattener.keyed(self, trees, depth)
        except BadValue:  # keys that can't be read look alike
            return list(trees.values())

    def record(self, record: Record, value: Any, depth: int) -> Tree:
        fields = record.fields(value)
        if isinstance(record, Model) and record.serializer_fields:  # a field that encrypts itself isn't shown
            serialized = record.serialized(value, fields)
            fields |= dict.fromkeys([*serialized, *record.hidden(value, fields, serialized)], "<serialized>")
        return self.mapping(fields, depth)

    def foreign(self, value: Any, depth: int) -> Tree:
        if (tree := super().foreign(value, depth)) is not None:
            return tree
        self.unreadable.append(type(value).__name__)
        return f"<{type(value).__name__}>"


def describe_arguments(
    step: str, arguments: dict[str, Any], *, as_format_1: bool = False, is_identity: bool = False
) -> tuple[str, list[str]]:
    """Their JSON, and the classes in them that can't be read, each of which is spelled "<Class>".

    With `as_format_1`, the call goes by a digest that format 1 recorded, so what that left out counts as unread.
    So does a secret that the tree's digests leave out, except in a `once_per` identity.
    """
    if are_flat(arguments.values()) and (flat := flat_json(arguments)):
        return flat.decode(), []
    describer = _Describer(as_format_1, not is_identity)
    try:
        return tree_json(describer.mapping(arguments, -1)), describer.unreadable
    except BadValue as bad:
        raise UnstorableValue(f"An argument of {step!r} {bad.problem}.") from None


def fingerprint(tree: Tree) -> int:
    """Equal for equal values, whether they were stored as a result or as an argument."""
    return digest(Canonical().flatten(untag(tree)))


def fingerprints(stored_arguments: str | None) -> dict[str, int]:
    return {name: fingerprint(tree) for name, tree in orjson.loads(stored_arguments or "{}").items()}
