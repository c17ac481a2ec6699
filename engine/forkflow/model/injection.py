"""`Inject`: the parameters that a worker fills with resources."""

import inspect
from collections.abc import Callable
from functools import cached_property, reduce
from inspect import Parameter
from typing import Annotated, Any, TypeAlias, TypeVar

from forkflow.errors import DefinitionError
from forkflow.values.hints import function_hints, signature_of

T = TypeVar("T")


class _Injected:
    def __repr__(self) -> str:
        return "forkflow.INJECTED"


INJECTED: Any = _Injected()
"""The default of an `Inject` parameter. It tells type checkers that callers leave the parameter out."""

Inject: TypeAlias = Annotated[T, INJECTED]
"""`http: Inject[httpx.AsyncClient] = INJECTED` is a parameter that the worker fills with the resource of that type."""

Finder: TypeAlias = Callable[[Any, str], Any]  # is given a type and who needs it, and returns the resource


class Injection:
    """The `Inject` parameters of one function. `owner` is what errors call that function."""

    def __init__(self, function: Callable[..., Any], owner: str) -> None:
        self._function, self._owner = function, owner
        namespace = getattr(inspect.unwrap(function), "__globals__", {})
        every = enumerate(signature_of(function).parameters.values())
        self._injected = [
            (index, each) for index, each in every if each.default is INJECTED or _is_inject(each.annotation, namespace)
        ]
        self.names = tuple(each.name for _, each in self._injected)
        for _, each in self._injected:
            if each.kind not in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY):
                raise DefinitionError(f"Parameter {each.name!r} of {owner} is injected, so it must take a keyword.")
            if each.annotation is Parameter.empty:
                raise DefinitionError(f"Annotate {each.name!r} of {owner} with forkflow.Inject[its type].")

    @cached_property
    def _types(self) -> dict[str, Any]:
        try:
            hints = function_hints(self._function, {each.name: each.annotation for _, each in self._injected})
        except (NameError, AttributeError, TypeError, SyntaxError) as error:
            raise DefinitionError(f"An Inject annotation of {self._owner} doesn't resolve: {error}.") from None
        return {name: _without_marks(hint) for name, hint in hints.items()}

    def check(self, find: Finder) -> None:
        self.fill(find, (), {})

    def fill(
        self, find: Finder | None, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Add the resources to a call that leaves them out. One that is passed by keyword stays.

        With no `find` each is None, which shows the call's shape before the annotations can be resolved.
        """
        kwargs = dict(kwargs)
        for index, each in self._injected:
            name = each.name
            if name in kwargs or find is None:
                resource = kwargs.pop(name, None)
            else:
                resource = find(self._types[name], f"{name!r} of {self._owner}")
            if index < len(args) and each.kind is not Parameter.KEYWORD_ONLY:
                args = (*args[:index], resource, *args[index:])
            else:
                kwargs[name] = resource
        return args, kwargs


def _is_inject(annotation: Any, namespace: dict[str, Any]) -> bool:
    """Of a postponed annotation only the first name is looked up, since the others may not be defined yet."""
    annotation = getattr(annotation, "__forward_arg__", annotation)
    if isinstance(annotation, str):
        first, *rest = path = annotation.strip("'\"").partition("[")[0].strip().split(".")
        if path[-1] == "Inject" and first not in namespace:  # imported only for type checkers
            return True
        annotation = reduce(lambda found, name: getattr(found, name, None), rest, namespace.get(first))
    return any(mark is INJECTED for mark in getattr(_unaliased(annotation), "__metadata__", ()))


def _unaliased(hint: Any) -> Any:
    """What a `type` statement stands for."""
    try:
        return hint.__value__ if type(hint).__name__ == "TypeAliasType" else hint
    except NameError:
        return hint


def _without_marks(hint: Any) -> Any:
    meant = _unaliased(hint)
    return meant.__origin__ if hasattr(meant, "__metadata__") else hint
