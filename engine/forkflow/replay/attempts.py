"""Executes a step that has no result yet: its attempts, their timeouts, and the pauses between them."""

import asyncio
from collections.abc import Coroutine
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import anyio.to_thread

from forkflow.errors import ForkflowError, OutcomeUnknown, StepTimeout, UnstorableValue, is_or_holds
from forkflow.model.checkpoint import ERROR, RETRYING, STARTED, SUCCESS, UNKNOWN, Checkpoint, describe
from forkflow.model.step import Step
from forkflow.replay.operation import Operation
from forkflow.values.exceptions import dump_exception
from forkflow.values.snapshot import snapshot

if TYPE_CHECKING:
    from forkflow.replay.host import Observer
    from forkflow.replay.step_call import StepCall

# An attempt's checkpoint, its commit if that is still to come, and the error if its outcome is unknown.
_Attempted: TypeAlias = tuple[Checkpoint, "asyncio.Future[None] | None", BaseException | None]


class _ResultLost(Exception):
    """The step did its work, and what it returned can't be stored."""

    def __init__(self, error: UnstorableValue) -> None:
        self.error = error


class RunStep(Operation):
    __slots__ = ("args", "kind", "kwargs", "name", "once", "step")

    def __init__(self, step: Step[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.step, self.args, self.kwargs = step, args, kwargs
        self.name, self.kind, self.once = step.name, step.kind, step.once

    def perform(self, call: "StepCall") -> Coroutine[Any, Any, Checkpoint]:
        return _make_attempts(self.step, call)

    def load(self, stored: str, *, supplied: bool) -> Any:
        return (self.step.supplied_results if supplied else self.step.results).load(stored)


async def _make_attempts(step: Step[..., Any], call: "StepCall") -> Checkpoint:
    """Return the call's final checkpoint once it is committed. Never returns if the execution ends first."""
    execution = call.execution
    began = monotonic()
    if step.once and execution.claim.is_branch:
        execution.stop_before(call)
    while True:
        if (last := call.checkpoint) is not None:
            failed_at = execution.host.clock.latest() if call.attempt else execution.claim.claimed_at - last.age
            call.attempt = last.attempt
            await execution.waits.wait(failed_at + step.retry.pause_after(last.attempt))
        if not execution.host.has_lease() or not execution.is_open:
            await call.permission()
        call.attempt += 1
        call.is_attempting = True
        with execution.work.in_flight:
            checkpoint, committed, doubt = await _attempt(step, call, began)
            if committed is not None:
                await committed
            if doubt is not None:
                execution.halt(doubt, checkpoint)
        if checkpoint.status == UNKNOWN:
            await execution.wait_until_cancelled()
        if checkpoint.status != RETRYING:
            return checkpoint


async def _attempt(step: Step[..., Any], call: "StepCall", began: float) -> _Attempted:
    execution = call.execution
    # A transaction commits with its checkpoint or not at all, so its outcome is never in doubt.
    in_doubt = step.once and not step.isolation
    if in_doubt:
        await call.record(STARTED)
        # A worker that froze while the marker was committed may have lost the workflow since.
        await execution.host.regain_lease()
        if execution.is_closed:
            raise asyncio.CancelledError
    failure: BaseException | None = None
    try:
        if step.isolation:
            return await _transact(step, step.isolation, call, began), None, None
        status, stored = SUCCESS, _store(step, call, await _invoke(step, call))
    except _ResultLost as lost:
        failure, status = lost.error, UNKNOWN if in_doubt else ERROR
    except asyncio.CancelledError as cancellation:
        task = asyncio.current_task()
        if task is None or task.cancelling():
            raise
        failure = ForkflowError(f"Step {step.name!r} awaited something that was cancelled.")
        failure.__cause__ = cancellation
        status = UNKNOWN if in_doubt else _status_after(step, call, failure)
    except (KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:
        is_unknown = is_or_holds(error, (OutcomeUnknown, StepTimeout, SystemExit) if in_doubt else OutcomeUnknown)
        failure, status = error, UNKNOWN if is_unknown else _status_after(step, call, error)
    if call.has_ended or execution.is_closed:  # it was cancelled, and swallowed that
        raise asyncio.CancelledError
    if failure is not None:
        if status == UNKNOWN and not isinstance(failure, UnstorableValue):
            cause, failure = failure, unknown(call, f"{type(failure).__name__}: {failure}".rstrip(". :"))
            failure.__cause__ = cause
        stored = dump_exception(failure)
        if status != UNKNOWN:
            failure = None  # its traceback holds this frame
    call.is_attempting = False
    checkpoint = call.checkpoint = call.next_checkpoint(status, stored, monotonic() - began)
    return checkpoint, execution.record(checkpoint), failure


async def _transact(step: Step[..., Any], isolation: str, call: "StepCall", began: float) -> Checkpoint:
    async def work(connection: Any) -> Checkpoint:
        stored = _store(step, call, await _invoke(step, call, connection))
        return call.next_checkpoint(SUCCESS, stored, monotonic() - began)

    call.checkpoint = await call.execution.host.transactions.run(call.execution, step.name, isolation, work)
    return call.checkpoint


def _store(step: Step[..., Any], call: "StepCall", returned: Any) -> str:
    try:
        stored, call.result = step.results.round_trip(returned)
    except UnstorableValue as error:
        raise _ResultLost(error) from None
    return stored


def _status_after(step: Step[..., Any], call: "StepCall", error: BaseException) -> str:
    return RETRYING if step.retry.allows_another(call.attempt, error) and not call.is_cancelled else ERROR


def _invoke(step: Step[..., Any], call: "StepCall", *connection: Any) -> Any:
    given = cast(RunStep, call.operation)
    args, kwargs = (*connection, *map(snapshot, given.args)), given.kwargs and snapshot(given.kwargs)
    if step.is_async:
        running = step.function(*args, **kwargs) if kwargs else step.function(*args)
    else:
        work = partial(step.function, *args, **kwargs)
        running = anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=call.execution.host.threads)
    if step.timeout is not None:
        running = _within(step.timeout, step.name, running)
    for observer in call.execution.host.observers:
        running = _observed(observer, call, running)
    return running


async def _observed(observer: "Observer", call: "StepCall", running: Any) -> Any:
    with observer.attempt(call):
        return await running


async def _within(seconds: float, name: str, running: Any) -> Any:
    try:
        async with asyncio.timeout(seconds) as deadline:
            return await running
    except Exception as error:
        if not deadline.expired():
            raise
        raise StepTimeout(f"Step {name!r} ran past its timeout of {seconds:g} seconds.") from error


def unknown(call: "StepCall", cause: str) -> OutcomeUnknown:
    name = call.operation.name
    return OutcomeUnknown(
        f"It isn't known whether {describe(call.id)} took effect: {cause}. Find out, then fork with "
        f"results={{{name!r}: ...}} if it did, or rerun=[{name!r}] if it didn't."
    )
