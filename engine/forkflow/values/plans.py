"""Code that is generated for one class or annotation, and does without a walk what the general modules do with one.

Each function gives exactly their result. A value that isn't exactly its annotation is left to them, and so are errors.
"""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any
from uuid import UUID

from forkflow.limits import MAX_NESTING
from forkflow.values.conversions import cached_by_class
from forkflow.values.generating import Copy, Describe, Digest, DigestAndCopy, Dump, DumpAndCopy, Load
from forkflow.values.models import Model
from forkflow.values.records import record_of
from forkflow.values.shapes import Shape, shape_of

_SHARED = frozenset({str, int, bool, float, bytes, Decimal, UUID, date, timedelta})  # a load gives an equal object
DEEPEST_PLAN = MAX_NESTING // 2  # below this, a walk checks the limit on nesting at each level


class ValuePlan:
    """Each function is generated when it is first wanted. Trees may hold UUIDs and dates, which orjson spells."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self.is_exact = not shape.has(_is_unknown)  # so it has `store` and `load`
        self.runs_code = shape.has(lambda each: each.kind == "record" and not each.record.is_passive)
        self.shares_leaves = not self.runs_code and _shares_leaves(shape)  # so a copy can replace a load
        self.is_typed_throughout = self.is_exact and not shape.has(lambda each: each.kind == "any")
        self.has_serializers = shape.has(lambda each: bool(getattr(each.record, "serializer_fields", None)))

    @cached_property
    def store(self) -> Callable[[Any, Any, int], Any]:
        """From a value, a Flattener and a depth to its tree. Raises Inexact."""
        return Dump().function(self._shape)

    @cached_property
    def load(self) -> Callable[[Any, Callable[[Any], Any], int], Any]:
        """From a tree and the reader of its plain parts to the value. Raises Inexact."""
        return Load().function(self._shape)

    @cached_property
    def digest(self) -> Callable[[Any, Any, int], Any]:
        """From a record, a Canonical and a depth to its tree."""
        return Digest().function(self._shape)

    @cached_property
    def describe(self) -> Callable[[Any, Any, int], Any]:
        """Likewise for the ledger, which keeps every field."""
        return Describe().function(self._shape)

    @cached_property
    def store_and_copy(self) -> Callable[[Any, Any, int], tuple[Any, Any]]:
        """`store` and `copy` in one pass, if it `is_typed_throughout`. Raises Inexact."""
        return DumpAndCopy().function(self._shape)

    @cached_property
    def digest_and_copy(self) -> Callable[[Any, Any, int], tuple[Any, Any]]:
        """Likewise `digest` and `copy`."""
        return DigestAndCopy().function(self._shape)

    @cached_property
    def copy(self) -> Callable[[Any, Any, int], Any]:
        """From a value, the general copier and the number of records around it to a snapshot."""
        return Copy().function(self._shape)


plan_for = cached_by_class(ValuePlan)


@cached_by_class
def plan_of(cls: type) -> ValuePlan | None:
    """Of a dataclass or a model."""
    return plan_for(shape) if record_of(cls) and (shape := shape_of(cls)).kind == "record" else None


def _is_unknown(shape: Shape) -> bool:
    if isinstance(model := shape.record, Model) and model.serializer_fields:  # which may hide text
        spelled = (
            field for name, field in zip(model.names, shape.inner, strict=True) if name in model.serializer_fields
        )
        return bool(model.two_way_fields) or any(field.has(_may_be_text) for field in spelled)
    return shape.kind == "other"


def _shares_leaves(shape: Shape, is_field: bool = False) -> bool:
    if shape.kind == "leaf":  # `store` notes a field's datetime whose zone may come back as another object
        return shape.cls in _SHARED or (is_field and shape.cls is datetime)
    is_field = shape.kind == "record" or (is_field and shape.kind == "optional")
    return shape.kind != "any" and all(_shares_leaves(each, is_field) for each in shape.inner)


def _may_be_text(shape: Shape) -> bool:
    return shape.kind in ("any", "literal") or shape.cls in (str, bytes)
