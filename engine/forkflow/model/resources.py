"""Resources: what an app's lifespans yield, for as long as a worker runs."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cached_property
from typing import Any, get_args, get_origin

from forkflow.errors import DefinitionError
from forkflow.model.injection import Injection
from forkflow.model.parameters import Parameters


class Lifespan:
    def __init__(self, function: Callable[..., Any], name: str) -> None:
        if not inspect.isasyncgenfunction(inspect.unwrap(function)):
            raise DefinitionError(f"Lifespan {name!r} must be an `async def` that yields its resource once.")
        self.function, self.name = function, name
        self.injection = Injection(function, f"lifespan {name!r}")
        self._parameters = Parameters(function, f"lifespan {name}", injected=self.injection.names)
        if required := self._parameters.required():
            raise DefinitionError(f"Lifespan {name!r} takes {required[0]!r}. It can take only Inject parameters.")

    @cached_property
    def type(self) -> Any:
        """The T of its annotation `AsyncIterator[T]`. None if it has none."""
        return next(iter(get_args(self._parameters.returns())), None)

    def open(self, resources: "Resources") -> Any:
        opened = self.function(**self.injection.fill(resources.find, (), {})[1])
        # It is a context manager already if it has @asynccontextmanager, as one shared with FastAPI does.
        return asynccontextmanager(lambda: opened)() if inspect.isasyncgen(opened) else opened


class Resources:
    """Those of one worker. A substitute goes before what a lifespan has yielded."""

    def __init__(self, substitutes: Mapping[Any, Any]) -> None:
        self._substitutes = substitutes
        self.built_in: dict[Any, Any] = {}  # by type
        self._opened: dict[Lifespan, Any] = {}
        self._sources: dict[Any, Lifespan] = {}  # by the type that was asked for

    @asynccontextmanager
    async def open(self, lifespans: Iterable[Lifespan]) -> AsyncIterator[None]:
        """Open them in order, and close them in reverse."""
        stack = AsyncExitStack()
        try:
            for lifespan in lifespans:
                if lifespan.type not in self._substitutes:
                    self._opened[lifespan] = await stack.enter_async_context(lifespan.open(self))
            yield
        finally:
            await stack.aclose()  # with no error passed in, so code after a bare `yield` always runs

    def find(self, wanted: Any, needed_by: str) -> Any:
        """The resource of a type. Raises DefinitionError unless exactly one lifespan has yielded one."""
        if wanted in self._substitutes:
            return self._substitutes[wanted]
        if wanted in self.built_in:
            return self.built_in[wanted]
        if wanted not in self._sources:
            self._sources[wanted] = self._source_of(wanted, needed_by)
        return self._opened[self._sources[wanted]]

    def _source_of(self, wanted: Any, needed_by: str) -> Lifespan:
        declared = [each for each in self._opened if each.type == wanted]
        found = declared or [each for each, resource in self._opened.items() if _is_one(resource, each.type, wanted)]
        if len(found) == 1:
            return found[0]
        name = name_of_type(wanted)
        if found:
            raise DefinitionError(
                f"Parameter {needed_by} needs a {name}, and lifespans {found[0].name!r} and {found[1].name!r} both "
                "yield one. Give each a type of its own, as with typing.NewType."
            )
        raise DefinitionError(
            f"Parameter {needed_by} needs a {name}, and no lifespan has yielded one. "
            f"Declare one with @app.lifespan, and annotate it `-> AsyncIterator[{name}]`."
        )


def name_of_type(hint: Any) -> str:
    return repr(hint) if get_origin(hint) else getattr(hint, "__name__", repr(hint))


def _is_one(resource: object, declared: Any, wanted: Any) -> bool:
    if get_origin(wanted) and get_origin(wanted) is get_origin(declared):  # such as Pool[A] and Pool[B]
        return False
    try:
        return isinstance(resource, get_origin(wanted) or wanted)
    except TypeError:  # a NewType or a protocol goes by the annotation alone
        return False
