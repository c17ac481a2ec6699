"""Durable sleep, and the checkpointed clock, ids and patches."""

from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from uuid import UUID, uuid4

from forkflow.limits import Duration, check_moment, check_name, seconds
from forkflow.operations.calling import new_call, this_branch
from forkflow.replay.checkpoint import PATCH, SUCCESS, WAITING, Checkpoint, paths_to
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
        await call.execution.waits.wait(float(waiting.value or 0))
        return await call.commit(SUCCESS, "null")


class Reading(Operation):
    """A value that differs each time it is read, so replay must use the first."""

    def __init__(self, name: str, read: Callable[[], object]) -> None:
        self.name = self.kind = name
        self._read = read

    async def perform(self, call: StepCall) -> Checkpoint:
        return await call.commit(SUCCESS, dump_plain(self._read(), self.name))


def sleep(duration: Duration) -> Coroutine[object, None, None]:
    """Sleep, holding no worker. The wake time survives crashes."""
    length = seconds("A sleep's duration", duration, zero=True)
    branch = this_branch("forkflow.sleep", "Use asyncio.sleep there.")
    return new_call(Sleep(lambda now: now + length), branch).begin()


def sleep_until(moment: datetime) -> Coroutine[object, None, None]:
    wake_at = check_moment("sleep_until's time", moment).timestamp()
    seconds("The time until sleep_until's", max(wake_at - datetime.now(UTC).timestamp(), 0), zero=True)
    branch = this_branch("forkflow.sleep_until", "Use asyncio.sleep there.")
    return new_call(Sleep(lambda _: max(wake_at, 0.0)), branch).begin()


def now() -> Coroutine[object, None, datetime]:
    """The database's time, in UTC, and the same on replay."""
    branch = this_branch("forkflow.now", "Use datetime.now there.")
    clock = branch.execution.host.clock
    return new_call(Reading("now", lambda: datetime.fromtimestamp(clock.earliest(), UTC)), branch).begin()


def uuid() -> Coroutine[object, None, UUID]:
    """A random UUID, and the same on replay."""
    return new_call(Reading("uuid", uuid4), this_branch("forkflow.uuid", "Use uuid.uuid4 there.")).begin()


async def patched(name: str) -> bool:
    """False where the workflow's history was made by the code before the patch, else True.

    The answer holds for the rest of this task, and for the tasks that it then spawns.
    """
    branch = this_branch("forkflow.patched", "A step's code may simply change.")
    execution, history = branch.execution, branch.execution.history
    check_name("A patch's name", name)
    for path in paths_to(branch.path):
        if (path, name) in execution.patches:
            return execution.patches[path, name]
    call = (branch.path, f"\tpatch {name}", 0)
    was_recorded = history.unused.pop(call, None) is not None
    is_new = not was_recorded and not history.goes_past(execution.turns.latest, branch.path)
    if is_new and not execution.is_closed and execution.count_call():
        # Commits keep their order, so no checkpoint that depends on the answer can outrun it.
        execution.record(Checkpoint(history.take_position(), *call, PATCH, False, 0, None, None))
    return execution.patches.setdefault((branch.path, name), was_recorded or is_new)
