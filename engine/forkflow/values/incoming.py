"""Stores a value whose annotation only its receiver knows: a start by name, a message, a fork's input or result."""

from contextlib import suppress
from enum import Enum
from functools import lru_cache
from typing import Any

from forkflow.errors import UnstorableValue
from forkflow.values.comparing import compare
from forkflow.values.encryption import encrypts_all
from forkflow.values.enum_names import set_names_aside
from forkflow.values.flatten import Flattener, are_flat, flat_json, tree_json
from forkflow.values.loaders import Loader, Loaders
from forkflow.values.rebuilding import restored
from forkflow.values.record import Record
from forkflow.values.records import marks_of
from forkflow.values.tags import DICT, ENUM, BadValue, Tree


class _Incoming(Flattener):
    """Names each record's class, so that the receiver restores its fields and doesn't validate them again."""

    in_record = False
    has_loose_enum = False  # one that no record's own annotation explains

    def enum(self, value: Enum, depth: int) -> Tree:
        if self.named or self.in_record:
            return super().enum(value, depth)
        self.has_loose_enum = True
        return {ENUM: [type(value).__name__, self.flatten(value.value, depth)]}

    def record(self, record: Record, value: Any, depth: int) -> Tree:
        """A record's own class says how it will be loaded, so it gets the check that a typed call gives it."""
        if self.in_record or not (load := _own_loader(record)):
            return super().record(record, value, depth)
        self.in_record, named = True, self.named
        try:
            compare(value, load(tree := super().record(record, value, depth)))
        except BadValue:
            self.in_model, self.named = False, True
            compare(value, load(tree := super().record(record, value, depth)))
        self.in_record, self.named = False, named
        return tree

    def class_marks(self, record: Record, value: Any) -> dict[str, Tree]:
        if not (hidden := record.hidden_state(value)):
            return marks_of(record)
        fields = record.fields(value)
        with suppress(Exception):
            if record.hidden_state(restored(record, fields)) == hidden:
                return marks_of(record)
        # Only its constructor gives it that state, and the receiver calls that for a record with no name.
        compare(value, record.built(record.construct, fields))
        return {}


@lru_cache(maxsize=1024)
def _own_loader(record: Record) -> Loader | None:
    """None where only the receiver's annotation can say what the fields are."""
    with suppress(BadValue):
        if not getattr(record.cls, "__parameters__", ()):
            return Loaders("keep").compile(record.cls, {})
    return None


def dump_incoming(value: Any, root: str, *, name_enums: bool = True) -> str:
    """An input has its enums' names set aside, since filters match an input by its JSON."""
    if are_flat((value,)) and (flat := flat_json(value)):
        return flat.decode()
    try:
        tree = (incoming := _Incoming(named=name_enums)).flatten(value)
        is_searchable = incoming.has_loose_enum and not encrypts_all() and DICT not in tree
        return tree_json(set_names_aside(tree) if is_searchable else tree)
    except BadValue as bad:
        raise UnstorableValue(f"{bad.describe(root)}.") from None
