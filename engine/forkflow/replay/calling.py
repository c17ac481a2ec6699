"""How the built-in operations are called."""

from typing import TYPE_CHECKING, cast

from forkflow.errors import ForkflowError, not_in_a_workflow
from forkflow.model.scope import scope
from forkflow.replay.operation import Operation
from forkflow.replay.step_call import StepCall
from forkflow.values.digest import digests_of_call

if TYPE_CHECKING:
    from forkflow.replay.task import WorkflowTask


def this_task(what: str, advice: str) -> "WorkflowTask":
    """The running task of a workflow. `advice` is for a caller that isn't in one."""
    running = scope.get()
    if running is None or isinstance(running, StepCall):
        raise not_in_a_workflow(what, advice, in_step=running is not None)
    if not hasattr(running, "execution"):
        raise ForkflowError(f"{what} needs the worker, so a step with process=True can't use it.")
    return cast("WorkflowTask", running)


def new_call(operation: Operation, task: "WorkflowTask", *, topic: str | None = None, **arguments: object) -> StepCall:
    """On replay, the topic and `arguments` must be as recorded."""
    call = StepCall(operation, digests_of_call(operation.name, {"topic": topic, **arguments}, {}), task)
    call.topic = topic
    return call
