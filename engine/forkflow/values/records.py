"""Records are the classes with named fields that we rebuild: dataclasses, named tuples and pydantic models."""

import dataclasses
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import cached_property, lru_cache
from typing import Any, get_type_hints

from forkflow.values.tags import BadValue

NO_DEFAULT: Any = dataclasses.MISSING

# When a class gains a field whose default varies, such as uuid4, an older stored value gets another one each time that
# it is loaded. A workflow notes those here, by name and id(), so that digests can leave them out.
made_up_fields: ContextVar[dict[tuple[str, int], object] | None] = ContextVar("forkflow_made_up_fields", default=None)


class Record(ABC):
    """How to take one class apart and put it together again."""

    def __init__(self, cls: Any, names: Iterable[str]) -> None:
        self.cls = cls
        self.names = tuple(names)

    def fields(self, value: Any) -> dict[str, Any]:
        return {name: getattr(value, name, None) for name in self.names}

    @abstractmethod
    def default(self, name: str) -> Any:
        """A field's default, or NO_DEFAULT."""

    def factory(self, name: str) -> Any:
        return None

    @cached_property
    def constant_defaults(self) -> dict[str, Any]:
        """The fields' defaults, except those from a factory that may vary, such as `date.today`."""
        defaults = {name: self.default(name) for name in self.names if _is_constant(self.factory(name))}
        return {name: default for name, default in defaults.items() if default is not NO_DEFAULT}

    @cached_property
    def _varying_defaults(self) -> list[str]:
        return [name for name in self.names if not _is_constant(self.factory(name))]

    def note_made_up(self, value: Any, stored: dict[str, Any]) -> None:
        for name in self._varying_defaults:
            if name not in stored and (made_up := made_up_fields.get()) is not None:
                item = getattr(value, name)
                made_up[name, id(item)] = item

    @abstractmethod
    def construct(self, fields: dict[str, Any]) -> Any:
        """Build an instance the ordinary way, so that its validation runs."""

    def restore(self, fields: dict[str, Any]) -> Any:
        """Build an instance with exactly these fields, for a class whose constructor would alter them."""
        return self.construct(fields)

    def annotations(self) -> dict[str, Any]:
        # The class's own name resolves even when it is defined inside a function.
        return get_type_hints(self.cls, localns={self.cls.__name__: self.cls})

    def hidden_state(self, value: Any) -> Any:
        """What an instance holds outside its fields. It isn't stored, so it must come back by itself."""
        return None

    def _complete(self, names: tuple[str, ...], fields: dict[str, Any]) -> dict[str, Any]:
        complete = {name: fields[name] if name in fields else self.default(name) for name in names}
        for name, item in complete.items():
            if item is NO_DEFAULT:
                raise BadValue(f"is missing, and {self.cls.__name__} has no default for it").under(name)
        return complete


class Dataclass(Record):
    def __init__(self, cls: Any) -> None:
        self._fields = {field.name: field for field in dataclasses.fields(cls)}
        super().__init__(cls, self._fields)
        self._parameters = tuple(name for name, field in self._fields.items() if field.init)
        self._computed = tuple(name for name, field in self._fields.items() if not field.init)

    def default(self, name: str) -> Any:
        factory = self.factory(name)
        return factory() if factory else self._fields[name].default

    def factory(self, name: str) -> Any:
        factory = self._fields[name].default_factory
        return None if factory is dataclasses.MISSING else factory

    def construct(self, fields: dict[str, Any]) -> Any:
        value = self.cls(**self._complete(self._parameters, fields))
        for name in self._computed:  # as stored, since computing them again may give something else
            if name in fields:
                object.__setattr__(value, name, fields[name])
        return value

    def restore(self, fields: dict[str, Any]) -> Any:
        value = object.__new__(self.cls)
        for name, item in self._complete(self.names, fields).items():
            object.__setattr__(value, name, item)
        return value

    def annotations(self) -> dict[str, Any]:
        return {name: hint for name, hint in super().annotations().items() if name in self._fields}

    def hidden_state(self, value: Any) -> Any:
        return {
            name
            for name in getattr(value, "__dict__", {}).keys() - self._fields.keys()
            if not name.startswith("__") and not isinstance(getattr(self.cls, name, None), cached_property)
        }


class NamedTuple(Record):
    def default(self, name: str) -> Any:
        return self.cls._field_defaults.get(name, NO_DEFAULT)

    def construct(self, fields: dict[str, Any]) -> Any:
        return self.cls._make(self._complete(self.names, fields).values())


class Model(Record):
    def fields(self, value: Any) -> dict[str, Any]:
        fields, extra = super().fields(value), value.__pydantic_extra__
        return fields | extra if extra else fields

    def default(self, name: str) -> Any:
        field = self.cls.model_fields.get(name)
        if field is None or field.is_required() or field.default_factory_takes_validated_data:
            return NO_DEFAULT
        return field.get_default(call_default_factory=True)

    def factory(self, name: str) -> Any:
        return getattr(self.cls.model_fields.get(name), "default_factory", None)

    def construct(self, fields: dict[str, Any]) -> Any:
        data = fields.get("root", fields) if self.cls.__pydantic_root_model__ else fields
        return self.cls.model_validate(data, by_name=True)

    def restore(self, fields: dict[str, Any]) -> Any:
        required = tuple(name for name, field in self.cls.model_fields.items() if field.is_required())
        return self.cls.model_construct(**fields | self._complete(required, fields))

    def annotations(self) -> dict[str, Any]:
        self.cls.model_rebuild()
        return {name: field.annotation for name, field in self.cls.model_fields.items()}

    def hidden_state(self, value: Any) -> Any:
        return value.__pydantic_private__

    def unset(self, value: Any) -> list[str]:
        given = value.model_fields_set
        return [] if given.issuperset(self.names) else [name for name in self.names if name not in given]

    def as_json(self, value: Any, name: str) -> Any:
        """A field of a type that only pydantic knows, such as a URL, as pydantic spells it."""
        dumped = value.model_dump(mode="json", by_alias=False, round_trip=True, warnings=False)
        return dumped if self.cls.__pydantic_root_model__ else dumped[name]


def _is_constant(factory: Any) -> bool:
    if code := getattr(factory, "__code__", None):  # such as `lambda: ["a"]`
        return not code.co_names and not code.co_freevars
    return factory in (None, list, dict, set, frozenset, tuple)


def _inspect(cls: Any) -> Record | None:
    if dataclasses.is_dataclass(cls):
        return Dataclass(cls)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return NamedTuple(cls, cls._fields)
    # An application that never imported pydantic has no models, and needn't wait for the import.
    if (pydantic := sys.modules.get("pydantic")) and issubclass(cls, pydantic.BaseModel):
        return Model(cls, cls.model_fields)
    return None


record_of: Callable[[Any], Record | None] = lru_cache(maxsize=4096)(_inspect)
