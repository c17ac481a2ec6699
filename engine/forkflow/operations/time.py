"""Durable sleep, and the checkpointed clock, ids and patches."""

from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from typing import Any
from uuid import UUID, uuid4

from forkflow.limits import Duration, check_moment, check_name, seconds
from forkflow.operations.calling import new_call, this_branch
from forkflow.replay.checkpoint import PATCH, SUCCESS, WAITING, Checkpoint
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


def sleep(duration: Duration) -> Coroutine[Any, Any, None]:
    """Sleep, holding no worker. The wake time survives crashes."""
    length = seconds("A sleep's duration", duration, zero=True)
    branch = this_branch("forkflow.sleep", "Use asyncio.sleep there.")
    return new_call(Sleep(lambda now: now + length), branch).begin()


def sleep_until(moment: datetime) -> Coroutine[Any, Any, None]:
    wake_at = check_moment("sleep_until's time", moment).timestamp()
    branch = this_branch("forkflow.sleep_until", "Use asyncio.sleep there.")
    return new_call(Sleep(lambda _: max(wake_at, 0.0)), branch).begin()


def now() -> Coroutine[Any, Any, datetime]:
    """The database's time, in UTC, and the same on replay."""
    branch = this_branch("forkflow.now", "Use datetime.now there.")
    clock = branch.execution.host.clock
    return new_call(Reading("now", lambda: datetime.fromtimestamp(clock.earliest(), UTC)), branch).begin()


def uuid() -> Coroutine[Any, Any, UUID]:
    """A random UUID, and the same on replay."""
    return new_call(Reading("uuid", uuid4), this_branch("forkflow.uuid", "Use uuid.uuid4 there.")).begin()


async def patched(name: str) -> bool:
    """False for a workflow that passed this point before the patch existed, else True. One answer for each name."""
    execution = this_branch("forkflow.patched", "A step's code may simply change.").execution
    if check_name("A patch's name", name) not in execution.patches:
        history, call = execution.history, ("", f"\tpatch {name}", 0)
        was_recorded = history.unused.pop(call, None) is not None
        # If something is still to be replayed, the first run got past here without asking.
        is_new = not was_recorded and history.last_loaded <= execution.turns.latest
        if is_new and not execution.is_closed:
            # Commits keep their order, so no checkpoint that depends on the answer can outrun it.
            execution.record(Checkpoint(history.take_position(), *call, PATCH, False, 0, None, None))
        execution.patches[name] = was_recorded or is_new
    return execution.patches[name]
