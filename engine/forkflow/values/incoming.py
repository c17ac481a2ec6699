"""Stores a value whose annotation only its receiver knows: a start by name, a message, a fork's input or result."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

from forkflow.errors import UnstorableValue
from forkflow.values.comparing import compare
from forkflow.values.flatten import Flattener, are_flat, flat_json, tree_json
from forkflow.values.loaders import Loader, Loaders
from forkflow.values.rebuilding import restored
from forkflow.values.record import Record
from forkflow.values.records import marks_of
from forkflow.values.tags import BadValue, Tree


class _Incoming(Flattener):
    """Names each record's class, so that the receiver restores its fields and doesn't validate them again."""

    in_record = False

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
    """An input's enums go without their names, since filters match an input by its JSON."""
    if are_flat((value,)) and (text := flat_json(value)):
        return text
    try:
        return tree_json(_Incoming(named=name_enums).flatten(value))
    except BadValue as bad:
        raise UnstorableValue(f"{bad.describe(root)}.") from None
