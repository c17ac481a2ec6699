"""Changing a workflow's attributes from inside it."""

from collections.abc import Coroutine, Mapping
from typing import Any

from forkflow.model.attributes import changed, dump_changes
from forkflow.model.checkpoint import SUCCESS, Checkpoint
from forkflow.model.direct import stand_in
from forkflow.model.scope import scope
from forkflow.replay.calling import new_call, this_task
from forkflow.replay.execution import Execution
from forkflow.replay.operation import Operation
from forkflow.replay.step_call import StepCall


class SetAttributes(Operation):
    name = kind = "set_attributes"

    def __init__(self, changes: str) -> None:
        self._changes = changes

    async def perform(self, call: StepCall) -> Checkpoint:
        await call.permission()
        with call.execution.work.in_flight:
            await _store(call.execution, self._changes)
            return await call.commit(SUCCESS, self._changes)

    def load(self, stored: str, *, supplied: bool) -> str:
        return stored


def set_attributes(changes: Mapping[str, Any], /) -> Coroutine[object, None, None]:
    """Add or replace attributes of the running workflow, from its own code or from a step.

    Args:
        changes: The new values, by name. `...` removes an attribute.

    Example:
        ```python
        await forkflow.set_attributes({"stage": "shipped", "on_hold": ...})
        ```
    """
    stored, running = dump_changes(changes), scope.get()
    if isinstance(running, StepCall):
        return _store(running.execution, stored)
    if running is None and stand_in.get():
        return _store(None, stored)
    task = this_task("forkflow.set_attributes", "Use client.set_attributes there.")
    setting = new_call(SetAttributes(stored), task).begin()

    async def set_attributes() -> None:
        recorded, execution = await setting, task.execution
        execution.replayed_attributes = changed(execution.replayed_attributes, recorded)

    return set_attributes()


async def _store(execution: Execution | None, changes: str) -> None:
    """A step that is called directly has no workflow to change."""
    if execution and not execution.is_closed:
        execution.attributes = await execution.host.set_attributes(execution.claim, changes)
