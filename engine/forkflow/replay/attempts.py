"""Executes a step that has no result yet: its attempts, their timeouts, and the pauses between them."""

import asyncio
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, cast

import anyio.to_thread

from forkflow.errors import DefinitionError, ForkflowError, OutcomeUnknown, StepTimeout, UnstorableValue
from forkflow.replay.checkpoint import (
    ERROR,
    RETRYING,
    STARTED,
    SUCCESS,
    UNKNOWN,
    Checkpoint,
    describe,
)
from forkflow.replay.scope import scope
from forkflow.values.exceptions import dump_exception

if TYPE_CHECKING:
    from forkflow.replay.step_call import StepCall


async def make_attempts(call: "StepCall") -> Checkpoint:
    """Return the call's final checkpoint once it is committed. Never returns if the execution ends first."""
    execution, step = call.execution, call.step
    began = monotonic()
    outer = scope.set(call)
    try:
        if execution.history.unused and call.checkpoint is None:
            await execution.rule_out_shift(call)
        if step.once and execution.claim.is_branch:
            execution.stop_before(call)
        while True:
            if (last := call.checkpoint) is not None:
                waited = 0.0 if call.attempt else last.age
                call.attempt = last.attempt
                await asyncio.sleep(step.retry.pause_after(last.attempt) - waited)
            if not execution.host.has_lease():
                await execution.host.regain_lease()
            if execution.ending is not None:
                await execution.stay()
            checkpoint = await _attempt(call, began)
            if checkpoint.status == UNKNOWN:
                await execution.stay()
            if checkpoint.status != RETRYING:
                return checkpoint
    finally:
        if scope.get() is call:  # not so when the garbage collector closes an abandoned coroutine
            scope.reset(outer)


async def _attempt(call: "StepCall", began: float) -> Checkpoint:
    execution, step = call.execution, call.step
    call.attempt += 1
    call.is_attempting = True
    execution.in_flight += 1
    try:
        if step.once:
            await call.record(STARTED)
            # A worker that froze while the marker was committed may have lost the workflow since.
            await execution.host.regain_lease()
            if execution.is_closed:
                raise asyncio.CancelledError
        failure: BaseException | None = None
        try:
            returned = await (_invoke(call) if step.timeout is None else _invoke_with_timeout(call, step.timeout))
        except asyncio.CancelledError as cancellation:
            task = asyncio.current_task()
            if task is None or task.cancelling():
                raise
            failure = ForkflowError(f"{describe(call.id).capitalize()} awaited something that was cancelled.")
            failure.__cause__ = cancellation
            status = UNKNOWN if step.once else _status_after(call, failure)
        except (Exception, SystemExit, BaseExceptionGroup) as error:
            failure, status = error, _status_after(call, error)
        else:
            try:
                stored, call.result = step.results.round_trip(returned)
                status = SUCCESS
            except (UnstorableValue, DefinitionError) as error:
                failure, status = error, UNKNOWN if step.once else ERROR
        if call.has_ended or execution.is_closed:  # it was cancelled, and swallowed that
            raise asyncio.CancelledError
        if failure is not None:
            if status == UNKNOWN and not isinstance(failure, UnstorableValue):
                cause, failure = failure, call.unknown(f"{type(failure).__name__}: {failure}".rstrip(". :"))
                failure.__cause__ = cause
            stored = dump_exception(failure)
        call.is_attempting = False
        await call.record(status, stored, monotonic() - began)
        checkpoint = cast(Checkpoint, call.checkpoint)
        if failure is not None and status == UNKNOWN:
            execution.halt(failure, checkpoint)
        return checkpoint
    finally:
        execution.landed()


def _status_after(call: "StepCall", error: BaseException) -> str:
    step = call.step
    if isinstance(error, OutcomeUnknown) or (step.once and isinstance(error, StepTimeout | SystemExit)):
        return UNKNOWN
    return RETRYING if step.retry.allows_another(call.attempt, error) and not call.is_cancelled else ERROR


def _invoke(call: "StepCall") -> Any:
    step = call.step
    if step.is_async:
        return step.function(*call.args, **call.kwargs)
    work = partial(step.function, *call.args, **call.kwargs)
    return anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=call.execution.host.threads)


async def _invoke_with_timeout(call: "StepCall", seconds: float) -> Any:
    try:
        async with asyncio.timeout(seconds) as deadline:
            return await _invoke(call)
    except Exception as error:
        if not deadline.expired():
            raise
        raise StepTimeout(f"Step {call.step.name!r} ran past its timeout of {seconds:g} seconds.") from error
