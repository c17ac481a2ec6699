"""Annotations, reduced to what generated code needs to know."""

import types
from collections.abc import Callable
from enum import Enum
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from forkflow.values.conversions import registration_of
from forkflow.values.models import Model
from forkflow.values.records import Dataclass, record_of
from forkflow.values.tags import SCALARS

_LEAVES = frozenset({*SCALARS, bool})
_MOST_NESTED = 5  # records within records. Deeper ones are left to the general modules.


class Shape(NamedTuple):
    """As much of an annotation as plans understand."""

    kind: Literal["any", "leaf", "enum", "literal", "optional", "list", "tuple", "dict", "record", "other"]
    cls: Any = None
    inner: "tuple[Shape, ...]" = ()  # what it contains, or a record's fields

    @property
    def record(self) -> Any:
        return record_of(self.cls) if self.kind == "record" else None

    @property
    def is_leaf(self) -> bool:
        return self.inner[0].is_leaf if self.kind == "optional" else self.kind in ("leaf", "enum", "literal")

    def has(self, test: "Callable[[Shape], bool]") -> bool:
        return test(self) or any(each.has(test) for each in self.inner)

    @property
    def has_classes(self) -> bool:
        return self.has(lambda shape: shape.kind in ("enum", "record"))


def shape_of(hint: Any, within: tuple[type, ...] = ()) -> Shape:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if hint is Any:
        return Shape("any")
    if origin is Annotated:
        return shape_of(arguments[0], within)
    if origin in (Union, types.UnionType) and len(arguments) == 2 and types.NoneType in arguments:
        return Shape("optional", None, (shape_of(arguments[arguments[0] is types.NoneType], within),))
    if origin is Literal and all(type(choice) is str for choice in arguments):
        return Shape("literal", frozenset(arguments))
    if origin is list or (origin is dict and arguments[:1] in ((), (str,))):
        item = shape_of(arguments[-1] if arguments else Any, within)
        return Shape("list" if origin is list else "dict", origin, (item,))
    if origin is tuple and arguments[1:] == (...,) and not (item := shape_of(arguments[0], within)).has_classes:
        return Shape("tuple", tuple, (item,))
    if not isinstance(hint, type) or hint in within or len(within) >= _MOST_NESTED or registration_of(hint):
        return Shape("other")
    if hint in _LEAVES:
        return Shape("leaf", hint)
    if issubclass(hint, Enum):
        return Shape("enum" if all(type(member.value) in (str, int) for member in hint) else "other", hint)
    record = record_of(hint)
    if record is None or type(record) not in (Dataclass, Model) or getattr(hint, "__pydantic_root_model__", False):
        return Shape("other")
    try:
        hints = record.annotations()
    except (NameError, ImportError, AttributeError, TypeError, SyntaxError):  # a step's argument needs no annotations
        return Shape("other")
    if not record.names or not all(name.isidentifier() and name.isascii() for name in record.names):
        return Shape("other")
    return Shape("record", hint, tuple(shape_of(hints.get(name, Any), (*within, hint)) for name in record.names))
