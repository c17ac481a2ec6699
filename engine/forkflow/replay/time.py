"""Durable sleep, and the checkpointed clock, ids and patches."""

from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from uuid import UUID, uuid4

from forkflow.limits import Duration, check_moment, check_name, seconds
from forkflow.model.checkpoint import PATCH, SUCCESS, WAITING, Checkpoint, paths_to
from forkflow.replay.calling import new_call, this_task
from forkflow.replay.operation import Operation
from forkflow.replay.step_call import StepCall
from forkflow.values.codec import dump_plain


class Sleep(Operation):
    name = kind = "sleep"

    def __init__(self, wake_at: Callable[[float], float]) -> None:
        self._wake_at = wake_at

    async def perform(self, call: StepCall) -> Checkpoint:
        # The recorded time stands, also in a fork on a version that would sleep for another duration.
        waiting = call.checkpoint or await call.commit(WAITING, repr(self._wake_at(call.execution.host.clock.latest())))
        await call.execution.waits.wait(wake_at := float(waiting.value or 0))
        await call.execution.timers.fire_before(wake_at)
        return await call.commit(SUCCESS, "null")


class RecordedValue(Operation):
    """A value that differs each time it is read, so replay must use the first."""

    def __init__(self, name: str, read: Callable[[], object]) -> None:
        self.name = self.kind = name
        self._read = read

    async def perform(self, call: StepCall) -> Checkpoint:
        return await call.commit(SUCCESS, dump_plain(self._read(), self.name))


def sleep(duration: Duration) -> Coroutine[object, None, None]:
    """Sleep for `duration`, holding no worker. The wake time survives crashes.

    Example:
        ```python
        await forkflow.sleep(timedelta(days=3))
        ```
    """
    length = seconds("A sleep's duration", duration, zero=True)
    task = this_task("forkflow.sleep", "Use asyncio.sleep there.")
    return new_call(Sleep(lambda now: now + length), task).begin()


def sleep_until(moment: datetime) -> Coroutine[object, None, None]:
    """Sleep until `moment`, holding no worker.

    Raises:
        InvalidArgument: The moment has no time zone.
    """
    wake_at = check_moment("sleep_until's time", moment).timestamp()
    seconds("The time until sleep_until's", max(wake_at - datetime.now(UTC).timestamp(), 0), zero=True)
    task = this_task("forkflow.sleep_until", "Use asyncio.sleep there.")
    return new_call(Sleep(lambda _: max(wake_at, 0.0)), task).begin()


def now() -> Coroutine[object, None, datetime]:
    """The database's time, in UTC, and the same on replay."""
    task = this_task("forkflow.now", "Use datetime.now there.")
    clock = task.execution.host.clock
    return new_call(RecordedValue("now", lambda: datetime.fromtimestamp(clock.earliest(), UTC)), task).begin()


def uuid() -> Coroutine[object, None, UUID]:
    """A random UUID, and the same on replay."""
    return new_call(RecordedValue("uuid", uuid4), this_task("forkflow.uuid", "Use uuid.uuid4 there.")).begin()


async def patched(name: str) -> bool:
    """Tell old histories from new ones, so that one version's code can change while its workflows are live.

    Args:
        name: Names the change.

    Returns:
        False where the workflow's history was made by the code before the change, else True. The answer holds for the
        rest of this task, and for the tasks that it then spawns.

    Example:
        ```python
        if await forkflow.patched("check-fraud"):
            await check_fraud(order)
        ```
    """
    task = this_task("forkflow.patched", "A step's code may simply change.")
    execution, history = task.execution, task.execution.history
    check_name("A patch's name", name)
    for path in paths_to(task.path):
        if (path, name) in history.patches:
            return history.patches[path, name]
    call = (task.path, f"\tpatch {name}", 0)
    execution.workflow.patches.add(call[1])
    was_recorded = history.unused.pop(call, None) is not None
    is_new = not was_recorded and not history.goes_past(execution.turns.latest, task.path)
    if is_new and not execution.is_closed and execution.count_call():
        writer = str(execution.host.worker or 0)  # see strictness.py
        # Commits keep their order, so no checkpoint that depends on the answer can outrun it.
        execution.record(Checkpoint(history.take_seq(), *call, PATCH, False, 0, None, None, value=writer))
    return history.patches.setdefault((task.path, name), was_recorded or is_new)
