"""Executes a step that has no result yet: its attempts, their timeouts, and the pauses between them."""

import asyncio
import sys
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

from forkflow.errors import ForkflowError, OutcomeUnknown, StepTimeout, UnstorableValue, is_or_holds
from forkflow.model.attributes import shown_attributes
from forkflow.model.checkpoint import ERROR, LIGHT_BYTES, RETRYING, SUCCESS, UNKNOWN, Checkpoint
from forkflow.model.middleware import Attempt, Wrappers
from forkflow.model.step import Step
from forkflow.model.stops import unknown_outcome, ways_to_settle
from forkflow.model.wrapping import NotAttempted, around
from forkflow.replay import django_threads
from forkflow.replay.operation import Operation
from forkflow.values.codec import Codec
from forkflow.values.digest import changed_arguments
from forkflow.values.encryption import encrypts_all, seal
from forkflow.values.exceptions import dump_exception, load_exception
from forkflow.values.snapshot import copy_flat, snapshot, take_copy

if TYPE_CHECKING:
    from forkflow.replay.step_call import StepCall


class ResultLost(Exception):
    """The step did its work, and what it returned can't be stored."""

    def __init__(self, error: UnstorableValue) -> None:
        self.error = error


class RunStep(Operation):
    judged: tuple[BaseException, bool] | None = None  # an error from another process, and whether it leaves doubt

    def __init__(
        self, step: Step[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], arguments: dict[str, Any]
    ) -> None:
        """`arguments` are `args` and `kwargs` by name."""
        self.step, self.args, self.kwargs, self.arguments = step, args, kwargs, arguments
        self.name, self.formerly = step.name, step.formerly

    async def perform(self, call: "StepCall") -> Checkpoint:
        """Make one attempt. Never returns if the execution ends first."""
        execution, step, began = call.execution, self.step, monotonic()
        if call.checkpoint:
            await self.resume(call, call.checkpoint)
            if call.checkpoint.status == UNKNOWN:
                return halt_in_doubt(call, call.checkpoint)
        target = None if step.undoes is None else await execution.ledger.targets.find(self)
        is_large = step.name in execution.host.memory.expected or execution.history.characters > LIGHT_BYTES
        if is_large or not step.runs_on_loop:
            await self.make_room(call, is_large)
        elif not execution.is_open or not execution.host.has_lease():
            await call.permission()
        call.attempt += 1
        call.is_attempting = True
        with execution.work.in_flight:
            try:
                status, stored = SUCCESS, await self.result(call, step.function, step.is_async)
            except BaseException as error:
                status, stored = self.failed(call, error)
            finally:
                if not step.runs_on_loop:
                    execution.host.runners.release(call)
            if execution.is_closed or call.is_cancelled:  # it swallowed the cancellation
                raise asyncio.CancelledError
            call.is_attempting = False
            checkpoint = call.checkpoint = call.next_checkpoint(status, stored, monotonic() - began)
            if target and status == SUCCESS:
                checkpoint = call.checkpoint = checkpoint._replace(undoes=target.seq)
                await execution.record(checkpoint, execution.ledger.undoing(checkpoint, target))
            else:
                await execution.record(checkpoint)
            return halt_in_doubt(call, checkpoint) if status == UNKNOWN else checkpoint

    async def resume(self, call: "StepCall", last: Checkpoint) -> None:
        """Go on counting attempts, after what is left of the pause before the next."""
        execution = call.execution
        failed_at = execution.host.clock.latest() if call.attempt else execution.claim.claimed_at - last.age
        call.attempt = last.attempt
        if last.status == RETRYING:
            await execution.host.runners.outlast(call)  # first, since in the pause another worker may take over
            seed = f"{execution.claim.lineage} {last.seq}"
            pause = self.step.retry.pause_after(last.attempt, _load_retried(last), seed)
            await execution.waits.wait(failed_at + pause)

    async def make_room(self, call: "StepCall", is_large: bool) -> None:
        """Wait for what an attempt needs, and for permission. Nothing is recorded or timed until it has them."""
        execution = call.execution
        if is_large:
            await execution.host.memory.reserve(call)
        if not self.step.runs_on_loop:
            await execution.host.runners.reserve(call, self.step)
        if not execution.is_open or not execution.host.has_lease():
            try:
                await call.permission()
            except BaseException:
                execution.host.runners.release(call)
                raise

    async def result(self, call: "StepCall", function: Callable[..., Any], is_async: bool, *connection: Any) -> str:
        """Run a function with this call's arguments, and return the text to store."""
        copy = copy_flat if call.flat_arguments else partial(take_copy, call.copies) if call.copies else snapshot
        args = (*connection, *map(copy, self.args))
        kwargs = self.kwargs and dict(zip(self.kwargs, map(copy, self.kwargs.values()), strict=True))
        verifier = self.step.verifier if call.is_verifying else None
        if (injection := (verifier or self.step).injection) and injection.names:
            args, kwargs = injection.fill(call.execution.host.resources.find, args, kwargs)
        if wrappers := call.execution.host.middleware.step:
            returned = await _wrapped(wrappers, call, partial(self._run, call, function, is_async, args, kwargs))
        else:
            returned = await self._run(call, function, is_async, args, kwargs)
        try:
            stored, call.result = self.step.results.round_trip(returned)
        except UnstorableValue as error:
            raise ResultLost(error) from None
        stored, memory = seal(stored) if encrypts_all() else stored, call.execution.host.memory
        if (len(stored) > LIGHT_BYTES or self.name in memory.expected) and not memory.count(call, len(stored)):
            coming_back = memory.set_aside(call, stored)
            call.forget_result()
            del returned, stored
            return await coming_back
        return stored

    def _run(
        self,
        call: "StepCall",
        function: Callable[..., Any],
        is_async: bool,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        if is_async and (self.step.runs_on_loop or call.is_verifying or not self.step.runs_in_process):
            if "django.db" in sys.modules:
                django_threads.doubt_async_connections()
            running = function(*args, **kwargs) if kwargs else function(*args)
            if self.step.timeout is not None:
                running = _within(self.step.timeout, self.name, running)
        else:
            running = self._run_off_loop(call, partial(function, *args, **kwargs))
        return running

    async def _run_off_loop(self, call: "StepCall", work: "partial[Any]") -> Any:
        runners, timeout, self.judged = call.execution.host.runners, self.step.timeout, None
        await runners.reserve(call, self.step)  # an attempt has done so already, and a verify function hasn't
        job = runners.start(call, self.step, work)
        try:
            if timeout is None:
                await job.ended
            elif not await job.wait(timeout):
                raise _timed_out(self.name, timeout)
        except BaseException:
            runners.abandon(call, job)
            raise
        finally:
            runners.release(call)
        return job.take_result()

    def as_failure(self, error: BaseException) -> BaseException:
        """Raises what isn't the step's own failure."""
        if isinstance(error, KeyboardInterrupt | GeneratorExit):
            raise error
        if not isinstance(error, asyncio.CancelledError):
            return error
        if (task := asyncio.current_task()) is None or task.cancelling():
            raise error
        failure = ForkflowError(f"Step {self.name!r} awaited something that was cancelled.")
        failure.__cause__ = error
        return failure

    def failed(self, call: "StepCall", error: BaseException) -> tuple[str, str]:
        """The status of an attempt that raised, and the error to store."""
        error = self.as_failure(error)
        is_unknown = not isinstance(error, NotAttempted) and self.leaves_doubt(call, error)
        error = error.error if isinstance(error, NotAttempted) else error
        if isinstance(error, ResultLost):
            lost = error.error.offering(*ways_to_settle(self.name, self.name)[:1]) if is_unknown else error.error
            return UNKNOWN if is_unknown else ERROR, dump_exception(lost)
        if is_unknown:
            unknown = unknown_outcome(call.id, f"{type(error).__name__}: {error}".rstrip(". :"))
            unknown.__cause__ = error
            return UNKNOWN, dump_exception(unknown)
        is_retried = self.step.retry.allows_another(call.attempt, error) and not call.is_cancelled
        return RETRYING if is_retried else ERROR, dump_exception(error)

    def leaves_doubt(self, call: "StepCall", error: BaseException) -> bool:
        return is_or_holds(error, OutcomeUnknown)

    @property
    def supplied_results(self) -> Codec:
        return self.step.supplied_results

    def load(self, stored: str, *, supplied: bool) -> Any:
        return (self.step.supplied_results if supplied else self.step.results).load(stored)

    def changed_arguments(self, recorded: Checkpoint) -> list[str]:
        return changed_arguments(self.arguments, self.step.parameters.defaults, recorded.digest or 0, recorded.marks)


def _load_retried(checkpoint: Checkpoint) -> Exception | None:
    """Only an error that may set the pause. A stored error names its classes even where it is encrypted."""
    stored = checkpoint.value or ""
    return load_exception(stored) if "RetryAfter" in stored or "ExceptionGroup" in stored else None


def halt_in_doubt(call: "StepCall", checkpoint: Checkpoint) -> Checkpoint:
    error = load_exception(checkpoint.value or "")
    if isinstance(error, ForkflowError) and not error.remedies:
        error.offering(*ways_to_settle(checkpoint.name, checkpoint.name))
    call.execution.halt(error, checkpoint)
    return checkpoint


async def _wrapped(wrappers: Wrappers, call: "StepCall", run: Callable[[], Any]) -> Any:
    execution, claim, host = call.execution, call.execution.claim, call.execution.host
    attempt = Attempt(
        workflow=claim.workflow,
        workflow_id=claim.id,
        version=host.version,
        key=claim.fair_key or None,
        attributes=shown_attributes(execution.attributes),
        step=call.operation.name,
        number=call.attempt,
        once=call.operation.once,
        is_verifying=call.is_verifying,
    )

    async def run_if_still_ours() -> Any:
        """Middleware may have waited for long, or swallowed a cancellation."""
        if not host.has_lease():
            await host.regain_lease()
        if execution.is_closed or (call.is_cancelled and not call.operation.once):
            raise asyncio.CancelledError
        return await run()

    try:
        return await around(wrappers, attempt, run_if_still_ours)
    finally:
        host.runners.release(call)  # in case the step never ran


async def _within(seconds: float, name: str, running: Any) -> Any:
    cause = None
    try:
        async with asyncio.timeout(seconds) as deadline:
            returned = await running
        if not deadline.expired():  # a step may swallow its cancellation
            return returned
    except Exception as error:
        if not deadline.expired():
            raise
        cause = error
    raise _timed_out(name, seconds) from cause


def _timed_out(name: str, seconds: float) -> StepTimeout:
    return StepTimeout(f"Step {name!r} ran past its timeout of {seconds:g} seconds.")
