"""What user code may know of the workflow and step that it runs in."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from forkflow.errors import ForkflowError
from forkflow.limits import FORK_MARK
from forkflow.model.app import DEFAULT_VERSION
from forkflow.model.direct import stand_in
from forkflow.model.schedule import tick_of
from forkflow.model.scope import scope
from forkflow.replay.step_call import StepCall
from forkflow.replay.task import WorkflowTask


@dataclass(frozen=True)
class Current:
    """The workflow, and perhaps the step, that is running. The defaults are for a step that is called directly."""

    workflow_id: str = "direct-call"
    workflow: str = "direct-call"
    version: str = DEFAULT_VERSION
    step: str | None = None
    attempt: int | None = None
    _key_of_step: Callable[[], str] | None = field(default=None, repr=False)

    @property
    def first_id(self) -> str:
        """Its id, and the same in its forks."""
        return self.workflow_id.partition(FORK_MARK)[0]

    @property
    def scheduled_at(self) -> datetime | None:
        """The tick that started this workflow, in UTC. None unless a schedule did."""
        return tick_of(self.first_id)

    @property
    def idempotency_key(self) -> str:
        """The same across retries, crashes and forks for this call with these arguments."""
        if self._key_of_step is None:
            raise ForkflowError("Only a step has an idempotency key. Read it inside the step that needs it.")
        return self._key_of_step()


def current() -> Current:
    """What is running. Raises ForkflowError outside a workflow or step."""
    running = scope.get()
    if isinstance(running, WorkflowTask | StepCall):
        claim = running.execution.claim
        step = (
            (running.operation.name, running.attempt, running.idempotency_key) if isinstance(running, StepCall) else ()
        )
        return Current(claim.id, claim.workflow, running.execution.host.version, *step)
    if not (fields := dict(stand_in.get())):
        raise ForkflowError("forkflow.current() works only inside a workflow or step.")
    key = fields.pop("idempotency_key", None)
    return Current(**fields, _key_of_step=key and (lambda: key))


def log_context() -> dict[str, str]:
    """The fields that say which workflow and step a log line comes from. Outside a workflow there are none."""
    if scope.get() is None:
        return {}
    now = current()
    fields = {"workflow_id": now.workflow_id, "workflow": now.workflow, "version": now.version}
    return fields if now.step is None else fields | {"step": now.step}
