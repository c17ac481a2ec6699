"""A step: a function whose result is checkpointed."""

import inspect
from collections.abc import Callable, Coroutine
from functools import cached_property, update_wrapper
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from forkflow.errors import DefinitionError, InvalidArgument
from forkflow.limits import Duration, seconds
from forkflow.model.parameters import Parameters
from forkflow.model.retry import NO_RETRY, Retry
from forkflow.model.scope import scope
from forkflow.values.codec import Codec

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")


class Step(Generic[P, R]):
    """Inside a workflow, a call is awaited and checkpointed. Anywhere else, this is the plain function."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        retry: Retry | None,
        timeout: Duration | None,
        once: bool,
        isolation: str | None = None,
    ) -> None:
        """With `isolation` it is a transaction, whose function takes a connection first."""
        unwrapped = inspect.unwrap(function)
        if inspect.isgeneratorfunction(unwrapped) or inspect.isasyncgenfunction(unwrapped):
            raise DefinitionError(f"Step {name!r} is a generator, which can't be checkpointed. Return a list.")
        if not isinstance(retry, Retry | None):
            raise InvalidArgument(f"Step {name!r}: write retry=forkflow.Retry(attempts=3), not {retry!r}.")
        update_wrapper(self, function)
        self.function = function
        self.name = name
        self.retry = retry or NO_RETRY
        self.timeout = None if timeout is None else seconds(f"The timeout of step {name!r}", timeout)
        self.once = bool(once)
        self.is_async = any(map(inspect.iscoroutinefunction, (function, unwrapped, type(function).__call__)))
        self.isolation = isolation
        self.kind = "transaction" if isolation else None
        if isolation and not (self.is_async and inspect.signature(function).parameters):
            raise DefinitionError(f"Transaction {name!r} must be an `async def` that takes a connection first.")
        self.parameters = Parameters(function, f"step {name}", skip_first=bool(isolation))

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Coroutine[object, None, R]:
        if (running := scope.get()) is None:
            return self.function(*args, **kwargs)  # type: ignore[no-any-return]
        return running.call_step(self, args, kwargs)  # type: ignore[no-any-return]

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "Step[Concatenate[Any, Q], R]", instance: object, owner: type | None = None
    ) -> Callable[Q, Coroutine[object, None, R]]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<step {self.name}>"

    @cached_property
    def results(self) -> Codec:
        return Codec(self.parameters.returns(), f"The result of step {self.name!r}", "result")

    @cached_property
    def supplied_results(self) -> Codec:
        return Codec(self.parameters.returns(), f"The result supplied for step {self.name!r}", "result", checked=True)
