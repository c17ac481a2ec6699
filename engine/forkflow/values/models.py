"""pydantic's models as records."""

import re
import sys
from base64 import b64encode
from collections.abc import Callable, Container
from contextlib import suppress
from functools import cached_property
from itertools import filterfalse
from typing import Any, get_args

import orjson

from forkflow.values.record import NO_DEFAULT, Record
from forkflow.values.secrets import holds_secret

_PASSIVE_SETTINGS = frozenset({"extra", "frozen", "title", "from_attributes", "validate_assignment", "defer_build"})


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
        duplicate = value.__copy__()
        for name, item in changes.items():
            (duplicate.__dict__ if name in self.names else duplicate.__pydantic_extra__)[name] = item
        return duplicate

    @cached_property
    def setters(self) -> list[Callable[[Any, Any], None]]:
        """Of BaseModel's slots. They are quicker than object.__setattr__."""
        slots = vars(next(filter(_is_pydantic, reversed(self.cls.__mro__))))
        names = ("__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")
        return [slots[name].__set__ for name in names]

    @cached_property
    def has_only_fields(self) -> bool:
        return not any("__copy__" in vars(base) for base in self.cls.__mro__ if not _is_pydantic(base))

    def hidden_state(self, value: Any) -> Any:
        return value.__pydantic_private__

    def unset(self, value: Any) -> list[str]:
        given = value.__pydantic_fields_set__
        return [*filterfalse(given.__contains__, self.names)]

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
            or any(_has_metadata(field.annotation) for field in cls.model_fields.values())
        )

    @cached_property
    def serializer_fields(self) -> set[str]:
        """Those that a serializer of the application's spells."""
        decorators = self.cls.__pydantic_decorators__
        return (
            {*self.names} if decorators.model_serializers else self._having(decorators.field_serializers, "Serializer")
        )

    @cached_property
    def two_way_fields(self) -> set[str]:
        """Those with both a serializer and a validator, as a field has that encrypts itself."""
        decorators = self.cls.__pydantic_decorators__
        # The whole model's serializer spells every field, so it counts only for text, which JSON leaves as it is.
        texts = {name for name, field in self.cls.model_fields.items() if field.annotation in (str, str | None)}
        dumped = self._having(decorators.field_serializers, "Serializer")
        loaded = self._having(decorators.field_validators, "Validator")
        return (dumped | (texts if decorators.model_serializers else set())) & (
            loaded | (texts if decorators.model_validators else set())
        )

    def _having(self, declared: dict[str, Any], suffix: str) -> set[str]:
        names = {name for each in declared.values() for name in each.info.fields}
        return {
            name
            for name, field in self.cls.model_fields.items()
            if names & {name, "*"} or _is_annotated_with(suffix, [*field.metadata, field.annotation])
        }

    def hidden(self, value: Any, fields: dict[str, Any], serialized: Container[str]) -> list[str]:
        """The other fields whose text doesn't show in the model's own JSON, as when it is hashed or masked."""
        texts = {
            name: found
            for name in self.serializer_fields
            if name not in serialized and (found := _texts(fields[name])) and fields[name] != self.default(name)
        }
        if not texts:
            return []
        try:
            shown = _letters(
                " ".join(map(str, _texts(value.model_dump(mode="json", warnings=False), str | int | float)))
            )
        except ValueError:  # a serializer failed, so there is no telling
            return [*texts]
        return [name for name, found in texts.items() if not all(_shows(text, shown) for text in found)]

    def serialized(self, value: Any, fields: dict[str, Any]) -> dict[str, Any]:
        """The output of each serializer that changes its field, and that the model's validation undoes."""
        dumped = {}
        for name in self.two_way_fields:
            with suppress(KeyError, TypeError):  # the model's serializer leaves it out
                if not holds_secret(fields[name]):  # which a serializer would reveal or mask
                    dumped[name] = self.as_json(value, name)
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


class AgentRunResult(Record):
    """pydantic-ai's. Its own fields hold live objects, so it is stored as its serializer gives it."""

    def __init__(self, cls: Any) -> None:
        super().__init__(cls, ("output", "run"))
        self._adapter = sys.modules["pydantic"].TypeAdapter(cls)

    def fields(self, value: Any) -> dict[str, Any]:
        without_output = self.duplicate(value, {"output": ""})
        return {"output": value.output, "run": self._adapter.dump_python(without_output, mode="json")}

    def default(self, name: str) -> Any:
        return NO_DEFAULT

    def construct(self, fields: dict[str, Any]) -> Any:
        return self.duplicate(self._adapter.validate_json(orjson.dumps(fields["run"])), fields)

    def duplicate(self, value: Any, changes: dict[str, Any]) -> Any:
        return super().duplicate(value, {"output": changes.get("output", value.output)})

    def annotations(self, *, include_extras: bool = False) -> dict[str, Any]:
        return {"output": self.cls.__parameters__[0]}


def _has_metadata(hint: Any) -> bool:
    return hasattr(hint, "__metadata__") or any(map(_has_metadata, get_args(hint)))


def _is_annotated_with(suffix: str, parts: Any) -> bool:
    return any(type(part).__name__.endswith(suffix) or _is_annotated_with(suffix, get_args(part)) for part in parts)


def _texts(value: Any, kinds: Any = str | bytes) -> list[Any]:
    if isinstance(value, dict | list | tuple | set | frozenset):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in _texts(item, kinds)]
    return [value] if type(value) in get_args(kinds) else []


def _shows(text: str | bytes, shown: str) -> bool:
    spellings = (
        [text] if isinstance(text, str) else [text.decode(errors="replace"), text.hex(), b64encode(text).decode()]
    )
    return any(_letters(spelling) in shown for spelling in spellings)


def _letters(text: str) -> str:
    """A serializer that changes only case, spacing or punctuation hides nothing."""
    return re.sub(r"[\W_]+", "", text.casefold())


def _is_pydantic(cls: type) -> bool:
    return cls.__module__ == "pydantic.main"
