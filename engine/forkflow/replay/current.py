"""What user code may know of the workflow and step that it runs in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from types import MappingProxyType
from typing import Any

from forkflow.errors import ForkflowError
from forkflow.limits import FORK_MARK
from forkflow.model.app import DEFAULT_VERSION
from forkflow.model.attributes import dump_attributes, load_attributes, shown_attributes
from forkflow.model.direct import stand_in
from forkflow.model.schedule import tick_of
from forkflow.model.scope import scope
from forkflow.replay.step_call import StepCall
from forkflow.replay.task import WorkflowTask


@dataclass(frozen=True)
class Current:
    """The workflow, and perhaps the step, that is running. `current` gives one.

    Attributes:
        workflow_id: The workflow's id.
        workflow: Its name.
        version: The version that it runs on.
        key: Its key in its queue.
        step: The step's name, or None in the workflow's own code.
        attempt: Which attempt of that step this is, from 1.
    """

    workflow_id: str = "direct-call"
    workflow: str = "direct-call"
    version: str = DEFAULT_VERSION
    key: str | None = None
    _attributes: str | None = field(default=None, repr=False)
    step: str | None = None
    attempt: int | None = None
    _key_of_step: Callable[[], str] | None = field(default=None, repr=False)

    @property
    def first_id(self) -> str:
        """Its id, and the same in its forks."""
        return self.workflow_id.partition(FORK_MARK)[0]

    @property
    def attributes(self) -> Mapping[str, Any]:
        """In a workflow's own code: those that it began with, as that code has changed them. In a step: the latest."""
        return MappingProxyType(load_attributes(self._attributes))

    @property
    def scheduled_at(self) -> datetime | None:
        """The tick that started this workflow, in UTC. None unless a schedule did."""
        return tick_of(self.first_id)

    @property
    def idempotency_key(self) -> str:
        """The same across retries, crashes and forks for this call with these arguments.

        Raises:
            ForkflowError: No step is running.
        """
        if self._key_of_step is None:
            raise ForkflowError("Only a step has an idempotency key. Read it inside the step that needs it.")
        return self._key_of_step()


def current() -> Current:
    """What is running. Raises ForkflowError outside a workflow or step."""
    running = scope.get()
    if isinstance(running, WorkflowTask | StepCall):
        execution, claim = running.execution, running.execution.claim
        workflow = claim.id, claim.workflow, execution.host.version, claim.fair_key or None
        if isinstance(running, WorkflowTask):
            return Current(*workflow, execution.replayed_attributes)
        return Current(
            *workflow, execution.attributes, running.operation.name, running.attempt, running.idempotency_key
        )
    if not (fields := dict(stand_in.get())):
        raise ForkflowError("forkflow.current() works only inside a workflow or step.")
    key, attributes = fields.pop("idempotency_key", None), dump_attributes(fields.pop("attributes", {}))
    return Current(**fields, _attributes=attributes, _key_of_step=key and (lambda: key))


def log_context() -> dict[str, Any]:
    """The fields that say which workflow and step a log line comes from. Outside a workflow there are none."""
    if (running := scope.get()) is None:
        return {}
    now = current()
    stored = running.execution.attributes if isinstance(running, WorkflowTask) else now._attributes
    attributes = dict(shown_attributes(stored))
    fields = {"workflow_id": now.workflow_id, "workflow": now.workflow, "version": now.version, "step": now.step}
    return {name: value for name, value in (fields | {"attributes": attributes}).items() if value}
