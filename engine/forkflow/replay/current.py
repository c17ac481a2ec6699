"""What user code may know of the workflow and step that it runs in."""

from datetime import datetime

from forkflow.errors import ForkflowError
from forkflow.model.schedule import tick_of
from forkflow.model.scope import scope
from forkflow.replay.execution import Execution
from forkflow.replay.step_call import StepCall
from forkflow.replay.task import WorkflowTask


class Current:
    """The workflow, and perhaps the step, that is running."""

    def __init__(self, execution: Execution, call: StepCall | None) -> None:
        self._call = call
        self.workflow_id = execution.claim.id
        self.first_id = execution.first_id  # the same in its forks
        self.workflow = execution.claim.workflow
        self.version = execution.host.version
        self.step = call.operation.name if call else None
        self.attempt = call.attempt if call else None

    @property
    def scheduled_at(self) -> datetime | None:
        """The tick that started this workflow, in UTC. None unless a schedule did."""
        return tick_of(self.first_id)

    @property
    def idempotency_key(self) -> str:
        """The same across retries, crashes and forks for this call with these arguments."""
        if self._call is None:
            raise ForkflowError("Only a step has an idempotency key. Read it inside the step that needs it.")
        return self._call.idempotency_key()


def current() -> Current:
    running = scope.get()
    if not isinstance(running, WorkflowTask | StepCall):
        raise ForkflowError("forkflow.current() works only inside a workflow or step that a worker is running.")
    return Current(running.execution, None if isinstance(running, WorkflowTask) else running)


def log_context() -> dict[str, str]:
    """The fields that say which workflow and step a log line comes from. Outside a workflow there are none."""
    if scope.get() is None:
        return {}
    now = current()
    fields = {"workflow_id": now.workflow_id, "workflow": now.workflow, "version": now.version}
    return fields if now.step is None else fields | {"step": now.step}
