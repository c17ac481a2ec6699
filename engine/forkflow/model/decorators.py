"""The types of what `app.step(...)`, `app.transaction(...)` and `app.workflow(...)` return."""

from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

from forkflow.model.step import Step
from forkflow.model.workflow import Workflow

P = ParamSpec("P")
R = TypeVar("R")


class StepDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> Step[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Step[P, R]: ...


class TransactionDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[Concatenate[Any, P], Coroutine[Any, Any, R]], /) -> Step[P, R]: ...
    @overload
    def __call__(self, function: Callable[Concatenate[Any, P], R], /) -> Step[P, R]: ...


class WorkflowDecorator(Protocol):
    def __call__(self, function: Callable[P, Awaitable[R]], /) -> Workflow[P, R]: ...
