"""Middleware: generators that run around starts, workflows and steps, and what each is told."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from forkflow.errors import DefinitionError


@dataclass(kw_only=True)
class Starting:
    """A workflow that is about to be enqueued. Changes to `attributes` and `trace` are stored with it.

    Attributes:
        workflow: Its name.
        workflow_id: Its id.
        key: Its key in its queue.
        attributes: Its attributes.
        parent: The id of the workflow that starts it as a child.
        is_in_batch: Whether it is one of many, as in `Client.start_many`.
        trace: A W3C traceparent.
    """

    workflow: str
    workflow_id: str
    key: str | None
    attributes: dict[str, Any]
    parent: str | None = None
    is_in_batch: bool = False
    trace: str | None = None


@dataclass(kw_only=True)
class Running:
    """One stretch of a workflow on a worker.

    `workflow`, `workflow_id`, `version`, `key` and `attributes` are as in `Current`.

    Attributes:
        trace: A W3C traceparent. One that is set here is stored for the workflow's later stretches.
        status: After the `yield`: how the workflow ended, or WAITING, or PENDING if it was given back.
    """

    workflow: str
    workflow_id: str
    version: str
    key: str | None
    attributes: Mapping[str, Any]
    trace: str | None
    status: str = "RUNNING"


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One attempt of a step or transaction, or one call of a step's verify function.

    `workflow`, `workflow_id`, `version`, `key`, `attributes` and `step` are as in `Current`.

    Attributes:
        number: Which attempt this is, from 1.
        once: Whether the step is an effect.
        is_verifying: Whether this is a call of its verify function.
    """

    workflow: str
    workflow_id: str
    version: str
    key: str | None
    attributes: Mapping[str, Any]
    step: str
    number: int
    once: bool
    is_verifying: bool


class Middleware:
    """Subclass this, override any of its methods with a generator, and pass an instance to `app.use`.

    The work happens at the `yield`, and its error is raised there. An error before the `yield` fails the work
    without running it. After the `yield` nothing changes the outcome: an error that is caught stands all the same,
    and a new one is only logged.

        class Timing(forkflow.Middleware):
            def step(self, attempt):
                with STEP_SECONDS.labels(attempt.step).time():
                    yield
    """

    def start(self, starting: Starting, /) -> Iterator[None]:
        """Wraps the enqueuing of the workflow that is `starting`."""
        yield

    def workflow(self, running: Running, /) -> Iterator[None]:
        """Wraps each stretch for which a workflow is `running` on a worker."""
        yield

    def step(self, attempt: Attempt, /) -> Iterator[None] | AsyncIterator[None]:  # type: ignore[return]
        """Wraps each `attempt` of a step. Only this method may be an `async def`."""
        yield


Wrappers = list[Callable[[Any], Any]]


class Chain:
    """The methods that some middleware overrides, outermost first. Work that none wraps costs nothing."""

    def __init__(self, middleware: Iterable[Middleware] = ()) -> None:
        self.replace(middleware)

    def replace(self, middleware: Iterable[Middleware]) -> None:
        self.members = list(middleware)
        self.start, self.workflow, self.step = (self._overrides(name) for name in ("start", "workflow", "step"))

    def _overrides(self, name: str) -> Wrappers:
        inherited = getattr(Middleware, name)
        return [getattr(each, name) for each in self.members if getattr(type(each), name) is not inherited]


def check_middleware(middleware: object) -> None:
    if not isinstance(middleware, Middleware):
        raise DefinitionError(f"app.use takes an instance of a subclass of forkflow.Middleware, not {middleware!r}.")
    for name in ("start", "workflow", "step"):
        method = getattr(middleware, name)
        if not (inspect.isgeneratorfunction(method) or (name == "step" and inspect.isasyncgenfunction(method))):
            kind = "`def` or `async def`" if name == "step" else "plain `def`"
            raise DefinitionError(f"{type(middleware).__name__}.{name} must be a {kind} with one `yield`.")
