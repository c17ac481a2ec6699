"""A workflow: an async function that calls steps."""

import inspect
from collections.abc import Awaitable, Callable
from functools import cached_property, update_wrapper
from typing import Any, Generic, ParamSpec, TypedDict, TypeVar, cast
from weakref import WeakValueDictionary

from forkflow.errors import DefinitionError
from forkflow.model.awaitable import LooksAsync
from forkflow.model.call import Call, Options, check_options
from forkflow.model.middleware import Chain
from forkflow.model.parameters import Parameters
from forkflow.values.codec import Codec, input_codec
from forkflow.values.tags import SCALARS

P = ParamSpec("P")
R = TypeVar("R")

# By name and version. A handle that has only an id finds the result's annotation here.
loaded: "WeakValueDictionary[tuple[str, str], Workflow[..., Any]]" = WeakValueDictionary()


class Workflow(LooksAsync, Generic[P, R]):
    """Calling a workflow runs nothing. It builds a `Call`, to start or to await as a child."""

    def __init__(self, function: Callable[P, Awaitable[R]], name: str, version: str, options: Options) -> None:
        if not any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function)))):
            raise DefinitionError(f"Workflow {name!r} must be an `async def` function.")
        update_wrapper(self, function)
        self.function = function
        self.name = name
        self.middleware = Chain()  # its app's, for the clients that start it
        self.options = check_options(options)
        self.queue = cast(str | None, self.options.get("queue"))
        self.timeout = cast(float | None, self.options.get("timeout"))
        self.parameters = Parameters(function, f"workflow {name}")
        self.patches: set[str] = set()  # the markers that this code has been seen to ask for
        self.passes_secrets = False  # until this code has been seen to
        loaded[name, version] = self

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Call[R]:
        return Call.build(self.name, self.parameters.by_name(args, kwargs), self.options, self)

    def __repr__(self) -> str:
        return f"<workflow {self.name}>"

    def invoke(self, stored_input: str) -> Awaitable[R]:
        args, kwargs = self.parameters.as_call(self.inputs.load(stored_input, unless=self._are_scalars))
        return self.function(*args, **kwargs)

    def dump_input(self, arguments: dict[str, Any]) -> str:
        return self.inputs.dump(arguments) if self._are_scalars(arguments) else self.inputs.checked_dump(arguments)

    def _are_scalars(self, arguments: dict[str, Any]) -> bool:
        """Scalars of the annotated types can only come back as they are, and need no check or conversion."""
        hints = self._hints
        for name, value in arguments.items():
            if (kind := type(value)) not in SCALARS or hints.get(name, kind) is not kind:
                return False
        return True

    @cached_property
    def _hints(self) -> dict[str, Any]:
        return self.parameters.annotations(self.parameters.names)

    @cached_property
    def _input_type(self) -> Any:
        return TypedDict("Input", self._hints, total=False)  # type: ignore[operator]

    @cached_property
    def inputs(self) -> Codec:
        return input_codec(self._input_type, f"The input of workflow {self.name!r}")

    @cached_property
    def results(self) -> Codec:
        return Codec(self.parameters.returns(), f"The result of workflow {self.name!r}", "result")

    @cached_property
    def supplied_results(self) -> Codec:
        return Codec(self.parameters.returns(), f"The result supplied for {self.name!r}", "result", checked=True)
