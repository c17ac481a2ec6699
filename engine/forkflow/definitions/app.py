"""An app: one version of a set of steps and workflows."""

from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, ParamSpec, Protocol, TypeVar, overload

from forkflow.definitions.retry import Retry
from forkflow.definitions.step import Step
from forkflow.definitions.workflow import Workflow
from forkflow.errors import DefinitionError
from forkflow.limits import Duration, check_name

P = ParamSpec("P")
R = TypeVar("R")

DEFAULT_VERSION = "default"


class StepDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> Step[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Step[P, R]: ...


class WorkflowDecorator(Protocol):
    def __call__(self, function: Callable[P, Awaitable[R]], /) -> Workflow[P, R]: ...


class App:
    def __init__(self, version: str = DEFAULT_VERSION) -> None:
        self.version = check_name("An app's version", version)
        self.steps: dict[str, Step[..., Any]] = {}
        self.workflows: dict[str, Workflow[..., Any]] = {}

    @overload
    def step(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> Step[P, R]: ...
    @overload
    def step(self, function: Callable[P, R], /) -> Step[P, R]: ...
    @overload
    def step(
        self,
        /,
        *,
        name: str | None = None,
        retry: Retry | None = None,
        timeout: Duration | None = None,
        once: bool = False,
    ) -> StepDecorator: ...
    def step(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        retry: Retry | None = None,
        timeout: Duration | None = None,
        once: bool = False,
    ) -> Any:
        """Declare a step. `timeout` bounds each attempt; `once` marks an effect that must never repeat."""

        def declare(function: Callable[..., Any]) -> Step[..., Any]:
            step: Step[..., Any] = Step(function, _new_name("step", function, name, self.steps), retry, timeout, once)
            self.steps[step.name] = step
            return step

        return declare if function is None else declare(function)

    @overload
    def workflow(self, function: Callable[P, Awaitable[R]], /) -> Workflow[P, R]: ...
    @overload
    def workflow(
        self, /, *, name: str | None = None, queue: str | None = None, timeout: Duration | None = None
    ) -> WorkflowDecorator: ...
    def workflow(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        queue: str | None = None,
        timeout: Duration | None = None,
    ) -> Any:
        """Declare a workflow. `queue` and `timeout` are the defaults of its calls."""

        def declare(function: Callable[..., Any]) -> Workflow[..., Any]:
            chosen = _new_name("workflow", function, name, self.workflows)
            self.workflows[chosen] = Workflow(function, chosen, self.version, {"queue": queue, "timeout": timeout})
            return self.workflows[chosen]

        return declare if function is None else declare(function)

    def check(self) -> None:
        """Raise DefinitionError for an annotation that no stored value could be rebuilt from."""
        for step in self.steps.values():
            _ = step.results
        for workflow in self.workflows.values():
            _ = workflow.inputs, workflow.results


def _new_name(kind: str, function: object, name: str | None, taken: Mapping[str, object]) -> str:
    if not callable(function):
        raise DefinitionError(f"@app.{kind} decorates a function. Pass options by keyword, as in name=...")
    chosen = check_name(f"A {kind}'s name", getattr(function, "__name__", None) if name is None else name)
    if chosen in taken:
        raise DefinitionError(f"This app already has a {kind} named {chosen!r}. Give one of them name=...")
    return chosen
