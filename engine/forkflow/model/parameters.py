"""A function's parameters, by name."""

from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from inspect import Parameter
from typing import Any

from forkflow.errors import DefinitionError, InvalidArgument, suggest
from forkflow.values.hints import function_hints, signature_of


class Parameters:
    """Turns a call into arguments by name, and back. Extra keyword arguments keep their own names."""

    def __init__(
        self,
        function: Callable[..., Any],
        owner: str,
        *,
        skip_first: bool = False,
        injected: Container[str] = (),
        is_step: bool = False,
    ) -> None:
        """A transaction's first parameter and those that are `injected` aren't the caller's to pass."""
        self._function, self._owner, self._injected = function, owner, injected
        self._skip_first, self._heeds_decorators = skip_first, is_step and hasattr(function, "__wrapped__")
        whole = signature_of(function)
        every = [each for each in list(whole.parameters.values())[skip_first:] if each.name not in injected]
        self._signature = whole.replace(parameters=every)
        self._extra = next((each.name for each in every if each.kind is Parameter.VAR_KEYWORD), None)
        self._is_simple = all(each.kind is Parameter.POSITIONAL_OR_KEYWORD for each in every)
        self.names = tuple(each.name for each in every if each.name != self._extra)
        self.defaults = {each.name: each.default for each in every if each.default is not Parameter.empty}
        self._name_set = set(self.names)
        self._required = self._name_set - self.defaults.keys()
        self._required -= {each.name for each in every if each.kind is Parameter.VAR_POSITIONAL}

    def by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if self._is_simple:  # Signature.bind costs more than the rest of a step
            if len(args) == 1 == len(self.names) and not kwargs:
                return {self.names[0]: args[0]}
            named = dict(zip(self.names, args))  # noqa: B905
            if not kwargs and len(args) == len(self.names):
                return named
            named |= kwargs
            if len(named) == len(args) + len(kwargs) and self._required <= named.keys() <= self._name_set:
                return named
        for name in kwargs:
            if name in self._injected:
                raise self._wrong(f"{name!r} is filled by the worker, so leave it out")
        try:
            named = dict(self._signature.bind(*args, **kwargs).arguments)
        except TypeError as error:
            if self._heeds_decorators:
                with suppress(TypeError):
                    return self._through_decorator(args, kwargs)
            raise self._wrong(str(error)) from None
        return named | named.pop(self._extra, {}) if self._extra in named else named

    def _through_decorator(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """A decorator may supply some of the arguments. Then nothing says which parameters the positional ones fill."""
        outer = signature_of(self._function, follow_wrapped=False)
        outer.bind(*[None] * self._skip_first, *args, **kwargs)
        self._signature.bind_partial(*args, **dict.fromkeys(kwargs.keys() - outer.parameters.keys()))
        if args and self.names[:1] in (("self",), ("cls",)):
            kwargs, args = {self.names[0]: args[0], **kwargs}, args[1:]
        return {"*": args, **kwargs} if args else dict(kwargs)

    def may_be_misplaced(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Whether the call fits as well if a decorator passes a first argument, and `name` then gets another value."""
        if not self._heeds_decorators or name in kwargs:
            return False
        has_receiver = self.names[:1] in (("self",), ("cls",))
        if self.names.index(name) == has_receiver:  # then the decorator would be supplying this one
            return False
        with suppress(TypeError):
            return bool(self._signature.bind(None, *args, **kwargs))
        return False

    def as_call(self, named: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if self._is_simple and tuple(named) == self.names:
            return tuple(named.values()), {}
        extra = named.keys() - self._name_set
        if extra and not self._extra:
            raise self._wrong(f"it has no parameter {min(extra)!r}. {suggest(min(extra), self.names)[:-1]}")
        if missing := self._required - named.keys():
            raise self._wrong(f"missing a required argument: {min(missing)!r}")
        if self._is_simple:
            return (), named
        bound = self._signature.bind_partial()
        bound.arguments.update({name: named[name] for name in self.names if name in named})
        bound.apply_defaults()
        return bound.args, bound.kwargs | {name: named[name] for name in named if name in extra}

    def annotations(self, names: Iterable[str]) -> dict[str, Any]:
        """Resolve only these, since the others may name classes that are imported just for type checkers."""
        written = {each.name: each.annotation for each in self._signature.parameters.values()}
        written["return"] = self._signature.return_annotation
        wanted = {name: written[name] for name in names if written[name] is not Parameter.empty}
        try:
            hints = function_hints(self._function, wanted)
        except (NameError, AttributeError, TypeError, SyntaxError) as error:
            raise DefinitionError(
                f"An annotation of {self._owner} doesn't resolve: {error}. Forkflow rebuilds stored values "
                "from annotations, so define or import that name at the top of the module."
            ) from None
        for name, each in self._signature.parameters.items():
            if each.kind is Parameter.VAR_POSITIONAL and name in hints:
                hints[name] = tuple[hints[name], ...]  # type: ignore[valid-type]
        return hints

    def required(self) -> list[str]:
        return [name for name in self.names if name in self._required]

    def returns(self) -> Any:
        return self.annotations(["return"]).get("return", Any)

    def _wrong(self, problem: str) -> InvalidArgument:
        return InvalidArgument(f"Wrong arguments for {self._owner}({', '.join(self.names)}): {problem}.")
