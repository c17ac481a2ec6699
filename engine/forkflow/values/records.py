"""The kinds of record, and which kind a class is."""

import dataclasses
import sys
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import Any, Generic

from forkflow.values.conversions import is_from
from forkflow.values.models import AgentRunResult, Model
from forkflow.values.record import NO_DEFAULT, Record
from forkflow.values.tags import BASES, CLASS, Tree


class Dataclass(Record):
    def __init__(self, cls: Any) -> None:
        self._fields = {field.name: field for field in self._declared(cls)}
        super().__init__(cls, self._fields)
        self._parameters = tuple(name for name, field in self._fields.items() if field.init)
        self._computed = tuple(name for name, field in self._fields.items() if not field.init)

    def _declared(self, cls: Any) -> Iterable[Any]:
        return dataclasses.fields(cls)

    def _call(self, arguments: dict[str, Any]) -> Any:
        return self.cls(**arguments)

    def default(self, name: str) -> Any:
        factory = self.factory(name)
        return factory() if factory else self._fields[name].default

    def factory(self, name: str) -> Any:
        factory = self._fields[name].default_factory
        return None if factory is dataclasses.MISSING else factory

    def construct(self, fields: dict[str, Any]) -> Any:
        value = self._call(self._complete(self._parameters, fields))
        for name in self._computed:  # as stored, since computing them again may give something else
            if name in fields:
                object.__setattr__(value, name, fields[name])
        return value

    def restore(self, fields: dict[str, Any]) -> Any:
        value = object.__new__(self.cls)
        for name, item in self._complete(self.names, fields).items():
            object.__setattr__(value, name, item)
        return value

    def annotations(self, *, include_extras: bool = False) -> dict[str, Any]:
        hints = super().annotations(include_extras=include_extras)
        return {name: hint for name, hint in hints.items() if name in self._fields}

    @cached_property
    def is_passive(self) -> bool:
        cls = self.cls
        return (
            type(self) is Dataclass
            and len(cls.__dataclass_fields__) == len(self._parameters)
            and getattr(getattr(cls.__init__, "__code__", None), "co_filename", "") == "<string>"  # generated
            and (cls.__setattr__ is object.__setattr__ or cls.__dataclass_params__.frozen)
            and not any(hasattr(cls, name) for name in ("__post_init__", "__pydantic_validator__", "__copy__"))
        )

    @cached_property
    def has_only_fields(self) -> bool:
        plain = all(base is object or base is Generic or dataclasses.is_dataclass(base) for base in self.cls.__mro__)
        hooks = ("__slots__", "__setstate__", "__getstate__", "__reduce__", "__reduce_ex__", "__new__")
        has_hook = any(
            name in vars(base) for base in self.cls.__mro__ if base not in (object, Generic) for name in hooks
        )
        has_descriptor = any(hasattr(getattr(self.cls, name, None), "__set__") for name in self.names)
        return self.is_passive and plain and not has_hook and not has_descriptor

    def hidden_state(self, value: Any) -> Any:
        return {
            name
            for name in getattr(value, "__dict__", {}).keys() - self._fields.keys()
            if not name.startswith("__") and not isinstance(getattr(self.cls, name, None), cached_property)
        }


class Attrs(Dataclass):
    def _declared(self, cls: Any) -> Iterable[Any]:
        return cls.__attrs_attrs__  # type: ignore[no-any-return]

    def _call(self, arguments: dict[str, Any]) -> Any:
        fields: dict[str, Any] = self._fields
        return self.cls(**{fields[name].alias: item for name, item in arguments.items()})

    def default(self, name: str) -> Any:
        default: Any = self._fields[name].default
        if factory := self.factory(name):
            return NO_DEFAULT if default.takes_self else factory()
        return NO_DEFAULT if default is sys.modules["attr"].NOTHING else default

    def factory(self, name: str) -> Any:
        default = self._fields[name].default
        return default.factory if isinstance(default, sys.modules["attr"].Factory) else None


class Struct(Record):
    """A msgspec struct."""

    def __init__(self, cls: Any) -> None:
        super().__init__(cls, cls.__struct_fields__)
        self._defaults = dict(zip(reversed(self.names), reversed(cls.__struct_defaults__), strict=False))

    def default(self, name: str) -> Any:
        if factory := self.factory(name):
            return factory()
        default = self._defaults.get(name, NO_DEFAULT)
        return NO_DEFAULT if default is sys.modules["msgspec"].NODEFAULT else default

    def factory(self, name: str) -> Any:
        default = self._defaults.get(name)
        return getattr(default, "factory", None) if type(default).__module__ == "msgspec._core" else None

    def fields(self, value: Any) -> dict[str, Any]:
        unset = sys.modules["msgspec"].UNSET
        return {name: item for name, item in super().fields(value).items() if item is not unset}

    def construct(self, fields: dict[str, Any]) -> Any:
        return self.cls(**self._complete(self.names, fields))

    def restore(self, fields: dict[str, Any]) -> Any:
        complete = self._complete(self.names, fields)
        value = self.cls(**complete)  # a struct can't be made without its __post_init__, so undo what that changed
        for name, item in complete.items():
            self._set(value, name, item)
        return value

    def _set(self, value: Any, name: str, item: Any) -> None:
        sys.modules["msgspec"].structs.force_setattr(value, name, item)


class NamedTuple(Record):
    def default(self, name: str) -> Any:
        return self.cls._field_defaults.get(name, NO_DEFAULT)

    def construct(self, fields: dict[str, Any]) -> Any:
        return self.cls._make(self._complete(self.names, fields).values())

    def duplicate(self, value: Any, changes: dict[str, Any]) -> Any:
        return value._replace(**changes)


def _inspect(cls: Any) -> Record | None:
    if is_from(cls, "pydantic_ai", "AgentRunResult"):
        return AgentRunResult(cls)
    if dataclasses.is_dataclass(cls):
        return Dataclass(cls)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return NamedTuple(cls, cls._fields)
    # An application that never imported pydantic has no models, and needn't wait for the import.
    if (pydantic := sys.modules.get("pydantic")) and issubclass(cls, pydantic.BaseModel):
        return None if cls is pydantic.BaseModel else Model(cls)
    if hasattr(cls, "__attrs_attrs__"):
        return Attrs(cls)
    if (msgspec := sys.modules.get("msgspec")) and issubclass(cls, msgspec.Struct):
        return Struct(cls)
    return None


record_of: Callable[[Any], Record | None] = lru_cache(maxsize=4096)(_inspect)


@lru_cache(maxsize=4096)
def marks_of(record: Record) -> dict[str, Tree]:
    """What is stored beside a record's fields to say which class they belong to."""
    others = (record_of(base) for base in record.cls.__mro__[1:])
    bases = [base.cls.__name__ for base in others if base and base.names and base.origin is not record.origin]
    return {CLASS: record.cls.__name__, BASES: bases} if bases else {CLASS: record.cls.__name__}
