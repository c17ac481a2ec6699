"""Records are the classes with named fields that we rebuild: dataclasses, named tuples, models and their like."""

import dataclasses
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from copy import copy
from functools import cached_property, lru_cache
from typing import Any

from forkflow.values.hints import class_hints
from forkflow.values.tags import BASES, CLASS, BadValue, Tree

NO_DEFAULT: Any = dataclasses.MISSING
_PASSIVE_SETTINGS = frozenset({"extra", "frozen", "title", "from_attributes", "validate_assignment", "defer_build"})

# When a class gains a field whose default varies, such as uuid4, an older stored value gets another one each time that
# it is loaded. A workflow notes those here, by name and id(), so that digests can leave them out.
made_up_fields: ContextVar[dict[tuple[str, int], object] | None] = ContextVar("forkflow_made_up_fields", default=None)


class Record(ABC):
    """How to take one class apart and put it together again."""

    def __init__(self, cls: Any, names: Iterable[str]) -> None:
        self.cls = self.origin = cls  # the origin is the class without its type arguments
        self.names = tuple(names)

    @cached_property
    def is_passive(self) -> bool:
        """Whether building an instance from fields of the right types only assigns them."""
        return False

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

    def annotations(self, *, include_extras: bool = False) -> dict[str, Any]:
        return class_hints(self.cls, include_extras=include_extras)

    def hidden_state(self, value: Any) -> Any:
        """What an instance holds outside its fields. It isn't stored, so it must come back by itself."""
        return None

    def duplicate(self, value: Any, changes: dict[str, Any]) -> Any:
        """A shallow copy with these fields replaced. No validation runs."""
        duplicate = copy(value)
        for name, item in changes.items():
            self._set(duplicate, name, item)
        return duplicate

    def _set(self, value: Any, name: str, item: Any) -> None:
        object.__setattr__(value, name, item)

    def unset(self, value: Any) -> list[str]:
        """The fields that were left at their default, if the class tells them apart."""
        return []

    @cached_property
    def marks(self) -> dict[str, Tree]:
        """What is stored beside the fields to say which class they belong to."""
        others = (record_of(base) for base in self.cls.__mro__[1:])
        bases = [base.cls.__name__ for base in others if base and base.names and base.origin is not self.origin]
        return {CLASS: self.cls.__name__, BASES: bases} if bases else {CLASS: self.cls.__name__}

    def built(self, build: Callable[[dict[str, Any]], Any], fields: dict[str, Any]) -> Any:
        """Call `construct` or `restore`, which run the application's code."""
        try:
            return build(fields)
        except BadValue:
            raise
        except Exception as error:
            raise BadValue(f"was refused by {self.cls.__name__}: {error}") from error

    def _complete(self, names: tuple[str, ...], fields: dict[str, Any]) -> dict[str, Any]:
        complete = {name: fields[name] if name in fields else self.default(name) for name in names}
        for name, item in complete.items():
            if item is NO_DEFAULT:
                raise BadValue(f"is missing, and {self.cls.__name__} has no default for it").under(name)
        return complete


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


class Model(Record):
    def __init__(self, cls: Any) -> None:
        super().__init__(cls, cls.model_fields)
        self.origin = cls.__pydantic_generic_metadata__["origin"] or cls

    def fields(self, value: Any) -> dict[str, Any]:
        fields, extra = value.__dict__, value.__pydantic_extra__
        fields = fields.copy() if tuple(fields) == self.names else super().fields(value)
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
        fields = self._complete(required, fields) | fields
        if self.cls.__pydantic_root_model__:
            return self.cls.model_construct(fields["root"])
        # model_construct would read the names as aliases, and SDKs replace it with one that converts.
        value = self.cls.__new__(self.cls)
        declared = {
            name: fields[name]
            if name in fields
            else field.get_default(call_default_factory=True, validated_data=fields)
            for name, field in self.cls.model_fields.items()
        }
        extra = {name: item for name, item in fields.items() if name not in declared}
        keeps_extra = self.cls.model_config.get("extra") == "allow"
        value.__setstate__(
            {
                "__dict__": declared,
                "__pydantic_fields_set__": set(fields) if keeps_extra else fields.keys() - extra.keys(),
                "__pydantic_extra__": extra if keeps_extra else None,
                "__pydantic_private__": None,
            }
        )
        if self.cls.__pydantic_post_init__:  # it sets private attributes, but mustn't change a field again
            kept = declared.copy()
            value.model_post_init(None)
            value.__dict__.update(kept)
        return value

    def annotations(self, *, include_extras: bool = False) -> dict[str, Any]:
        self.cls.model_rebuild()
        return {name: field.annotation for name, field in self.cls.model_fields.items()}

    def duplicate(self, value: Any, changes: dict[str, Any]) -> Any:
        if self.is_passive:  # it has no state but these, and __copy__ is slow
            duplicate = object.__new__(self.cls)
            object.__setattr__(duplicate, "__dict__", value.__dict__ | changes)
            object.__setattr__(duplicate, "__pydantic_fields_set__", {*value.__pydantic_fields_set__})
            object.__setattr__(duplicate, "__pydantic_extra__", None)
            object.__setattr__(duplicate, "__pydantic_private__", None)
            return duplicate
        duplicate = value.__copy__()
        for name, item in changes.items():
            (duplicate.__dict__ if name in self.names else duplicate.__pydantic_extra__)[name] = item
        return duplicate

    def hidden_state(self, value: Any) -> Any:
        return value.__pydantic_private__

    def unset(self, value: Any) -> list[str]:
        given = value.__pydantic_fields_set__
        return [] if given.issuperset(self.names) else [name for name in self.names if name not in given]

    @cached_property
    def is_passive(self) -> bool:
        cls, decorators = self.cls, self.cls.__pydantic_decorators__
        return not (
            decorators.field_validators
            or decorators.model_validators
            or decorators.validators
            or decorators.root_validators
            or cls.__pydantic_post_init__
            or cls.__pydantic_custom_init__
            or cls.__pydantic_root_model__
            or any("__get_pydantic_core_schema__" in vars(base) for base in cls.__mro__ if not _is_pydantic(base))
            or cls.model_config.keys() - _PASSIVE_SETTINGS
            or cls.model_config.get("extra") == "allow"
            or any(field.metadata or field.validation_alias for field in cls.model_fields.values())
        )

    @cached_property
    def two_way_fields(self) -> set[str]:
        """Those with both a serializer and a validator, as a field has that encrypts itself."""
        decorators = self.cls.__pydantic_decorators__

        def having(declared: dict[str, Any], suffix: str) -> set[str]:
            names = {name for each in declared.values() for name in each.info.fields}
            return {
                name
                for name, field in self.cls.model_fields.items()
                if names & {name, "*"} or any(type(each).__name__.endswith(suffix) for each in field.metadata)
            }

        return having(decorators.field_serializers, "Serializer") & having(decorators.field_validators, "Validator")

    def serialized(self, value: Any, fields: dict[str, Any]) -> dict[str, Any]:
        """The output of each serializer that changes its field, and that the model's validation undoes."""
        dumped = {name: self.as_json(value, name) for name in self.two_way_fields}
        dumped = {name: item for name, item in dumped.items() if item != fields[name]}
        if not dumped:
            return {}
        try:
            loaded = self.construct(fields | dumped)
        except ValueError:
            # If the plain fields are valid, the serializer is only for display.
            self.built(self.construct, fields)
            return {}
        return {name: item for name, item in dumped.items() if getattr(loaded, name) == fields[name]}

    def as_json(self, value: Any, name: str) -> Any:
        """A field of a type that only pydantic knows, such as a URL, as pydantic spells it."""
        is_root = self.cls.__pydantic_root_model__
        include = None if is_root else {name}
        dumped = value.model_dump(mode="json", include=include, by_alias=False, round_trip=True, warnings=False)
        return dumped if is_root else dumped[name]


def _is_pydantic(cls: type) -> bool:
    return cls.__module__ == "pydantic.main"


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
        return None if cls is pydantic.BaseModel else Model(cls)
    if hasattr(cls, "__attrs_attrs__"):
        return Attrs(cls)
    if (msgspec := sys.modules.get("msgspec")) and issubclass(cls, msgspec.Struct):
        return Struct(cls)
    return None


record_of: Callable[[Any], Record | None] = lru_cache(maxsize=4096)(_inspect)
