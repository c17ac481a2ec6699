"""One asyncio task of a workflow."""

from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

from forkflow.errors import InvalidArgument
from forkflow.model.call import Call
from forkflow.model.checkpoint import CallId
from forkflow.model.step import Step
from forkflow.replay.attempts import RunStep
from forkflow.replay.children import run_child
from forkflow.replay.effects import RunEffect, RunTransaction
from forkflow.replay.operation import Operation
from forkflow.replay.step_call import StepCall
from forkflow.values.digest import digests_of_call

if TYPE_CHECKING:
    from forkflow.replay.execution import Execution

_TASK = "\0"  # starts the name under which tasks are counted; no step's name holds it


class WorkflowTask:
    """Its path and its counters give each call an identity."""

    __slots__ = (
        "_counts",
        "execution",
        "first_digest",
        "handling",
        "indexes",
        "is_alive",
        "last_call",
        "path",
        "within",
    )

    def __init__(
        self,
        execution: "Execution",
        path: str = "",
        within: str | None = None,
        handling: BaseException | None = None,
    ) -> None:
        self.execution = execution
        self.path = path
        self.within = within
        self.handling = handling  # the exception in whose handler it was spawned
        self.is_alive = True
        self.first_digest: int | None = None
        self.last_call: CallId | None = None
        self.indexes: dict[int, int] = {}  # see task_paths.py
        self._counts: dict[str, int] = {}

    def call_step(self, step: Step[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        arguments = step.parameters.by_name(args, kwargs)
        digests = digests_of_call(step.name, arguments, step.parameters.defaults)
        run = RunTransaction if step.isolation else RunEffect if step.once else RunStep
        call = StepCall(run(step, args, kwargs, arguments), digests, self)
        if digests.iterator and not call.has_ended:
            raise InvalidArgument(
                f"Step {step.name!r} was given an iterator ({digests.iterator}), which a second attempt would find "
                "used up, and replay can't compare. Pass a list."
            )
        return call.begin(must_be_awaited=not step.is_async)

    def run_child(self, child: Call[Any]) -> Coroutine[Any, Any, Any]:
        return run_child(child, self)

    def identify_call(self, operation: Operation, digest: int) -> CallId:
        if self.last_call is None:
            self.first_digest = digest
        call = self.identify(operation.name)
        # Timers are named by the call before them, which a rename mustn't change.
        self.last_call = (self.path, operation.formerly[0], call[2]) if operation.formerly else call
        return call

    def identify(self, name: str) -> CallId:
        count = self._counts.get(name, 0)
        self._counts[name] = count + 1
        return self.path, name, count

    def spawn(self, tag: str, seq: int, handling: BaseException | None) -> "WorkflowTask":
        """A child, labelled by its order among the children with the same `tag`."""
        label = f"{tag}{self.identify(_TASK + tag)[2] + 1}"
        return WorkflowTask(
            self.execution,
            f"{self.path}.{label}" if self.path else label,
            f"{self.within}/{label}@{seq}" if self.within else f"{label}@{seq}",
            handling,
        )

    def has_spawned(self, tag: str) -> bool:
        return _TASK + tag in self._counts
