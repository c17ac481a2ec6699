"""A step: a function whose result is checkpointed."""

import inspect
from collections.abc import Callable, Coroutine
from functools import cached_property, update_wrapper
from types import MethodType
from typing import Any, Generic, ParamSpec, TypeVar

from forkflow.definitions.parameters import Parameters
from forkflow.definitions.retry import NO_RETRY, Retry
from forkflow.errors import DefinitionError, InvalidArgument
from forkflow.limits import Duration, seconds
from forkflow.replay.scope import Branch, scope
from forkflow.values.codec import Codec

P = ParamSpec("P")
R = TypeVar("R")


class Step(Generic[P, R]):
    """Inside a workflow, a call is awaited and checkpointed. Anywhere else, this is the plain function."""

    def __init__(
        self, function: Callable[P, Any], name: str, retry: Retry | None, timeout: Duration | None, once: bool
    ) -> None:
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
        self.parameters = Parameters(function, f"step {name}")

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, R]:
        branch = scope.get()
        if type(branch) is Branch:
            return branch.execution.call(self, args, kwargs, branch)
        return self.function(*args, **kwargs)  # type: ignore[no-any-return]

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<step {self.name}>"

    @cached_property
    def results(self) -> Codec:
        return Codec(self._returns(), f"The result of step {self.name!r}", "result")

    @cached_property
    def supplied_results(self) -> Codec:
        return Codec(self._returns(), f"The result supplied for step {self.name!r}", "result", checked=True)

    def _returns(self) -> Any:
        return self.parameters.annotations(["return"]).get("return", Any)
