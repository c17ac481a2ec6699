"""Stores a value whose annotation only its receiver knows: a start by name, a message, a fork's input or result."""

from contextlib import suppress
from typing import Any

from forkflow.errors import UnstorableValue
from forkflow.values.comparing import are_same, compare
from forkflow.values.flatten import Flattener, flat_json, is_flat, tree_json
from forkflow.values.loaders import pydantic_loader
from forkflow.values.models import Model
from forkflow.values.rebuilding import restored
from forkflow.values.record import Record
from forkflow.values.records import marks_of
from forkflow.values.tags import BadValue, Tree


class _Incoming(Flattener):
    """Names each record's class, so that the receiver restores its fields and doesn't validate them again."""

    __slots__ = ()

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

    def foreign_field(self, model: Model, value: Any, name: str, depth: int) -> Tree:
        tree = super().foreign_field(model, value, name, depth)
        if not are_same(getattr(value, name), pydantic_loader(model.annotations().get(name, Any))(tree)):
            raise ValueError(name)
        return tree


def dump_incoming(value: Any, root: str, *, name_enums: bool = True) -> str:
    """An input's enums go without their names, since filters match an input by its JSON."""
    if is_flat(value) and (text := flat_json(value)):
        return text
    try:
        return tree_json(_Incoming(named=name_enums).flatten(value))
    except BadValue as bad:
        raise UnstorableValue(f"{bad.describe(root)}.") from None
