"""A step that is called outside any workflow, as in a unit test, is its function with a stand-in for `current()`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from forkflow.errors import DefinitionError
from forkflow.model.resources import name_of_type

if TYPE_CHECKING:
    from forkflow.model.step import Step

# What `current()` says where no worker is running the code, by the names of its attributes.
stand_in: ContextVar[Mapping[str, Any]] = ContextVar("forkflow_stand_in", default={})  # noqa: B039


def call_directly(step: "Step[..., Any]", args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if step.injection.names:
        args, kwargs = step.injection.fill(partial(_substitute, step), args, kwargs)

    async def run() -> Any:
        with _as_step(step):
            return await step.function(*args, **kwargs)

    if step.is_async:
        coroutine = run()
        coroutine.__qualname__ = step.name  # type: ignore[attr-defined]  # for "was never awaited"
        return coroutine
    with _as_step(step):
        return step.function(*args, **kwargs)


@contextmanager
def standing_in(fields: Mapping[str, Any]) -> Iterator[None]:
    token = stand_in.set(fields)
    try:
        yield
    finally:
        stand_in.reset(token)


def _as_step(step: "Step[..., Any]") -> Any:
    """Each call is an effect of its own, so it gets a new key."""
    return standing_in({"step": step.name, "attempt": 1, "idempotency_key": str(uuid4()), **stand_in.get()})


def _substitute(step: "Step[..., Any]", wanted: Any, needed_by: str) -> Any:
    if wanted not in step.substitutes:
        raise DefinitionError(
            f"Parameter {needed_by} needs a {name_of_type(wanted)}, and outside a workflow no worker supplies one. "
            "Pass it by keyword, or call the step inside `with app.substitute(...)`."
        )
    return step.substitutes[wanted]
