"""A record is a class with named fields that we take apart and rebuild."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from copy import copy
from functools import cached_property
from typing import Any

from forkflow.values.hints import class_hints
from forkflow.values.tags import BadValue

NO_DEFAULT: Any = dataclasses.MISSING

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

    @cached_property
    def has_only_fields(self) -> bool:
        """Whether a copy can be made without its class's code, by giving a new instance a `__dict__` of fields."""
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


def _is_constant(factory: Any) -> bool:
    if code := getattr(factory, "__code__", None):  # such as `lambda: ["a"]`
        return not code.co_names and not code.co_freevars
    return factory in (None, list, dict, set, frozenset, tuple)
