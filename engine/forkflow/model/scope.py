"""Where the running code is: in a task of a workflow, in a step, or outside. Calls of steps and workflows go there."""

from collections.abc import Coroutine
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from forkflow.model.call import Call
    from forkflow.model.step import Step


class Scope(Protocol):
    def call_step(self, step: "Step[..., Any]", args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...

    def run_child(self, child: "Call[Any]") -> Coroutine[Any, Any, Any]: ...


scope: ContextVar[Scope | None] = ContextVar("forkflow_scope", default=None)
