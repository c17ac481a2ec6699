"""One call of a step: the workflow's side of it, from the call to the value or exception."""

import asyncio
from collections.abc import Coroutine
from functools import partial
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, NoReturn
from uuid import UUID

import orjson

from forkflow.errors import UnloadableValue, UnstorableValue, not_in_a_workflow
from forkflow.limits import FORK_STEM_LENGTH
from forkflow.model.call import START_IT, Call
from forkflow.model.checkpoint import (
    CANCELLED,
    ERROR,
    FINAL,
    STARTED,
    SUCCESS,
    UNKNOWN,
    Checkpoint,
)
from forkflow.model.scope import scope
from forkflow.model.step import Step
from forkflow.replay.attempts import unknown
from forkflow.replay.operation import Operation
from forkflow.values.exceptions import load_exception

if TYPE_CHECKING:
    from forkflow.replay.execution import Execution
    from forkflow.replay.task import WorkflowTask

_NOT_LOADED: Any = object()


class StepCall:
    __slots__ = (
        "attempt",
        "began_after",
        "checkpoint",
        "digest",
        "execution",
        "id",
        "is_attempting",
        "is_cancelled",
        "message",
        "operation",
        "reacts_to",
        "result",
        "spawn_id",
        "topic",
        "within",
    )

    def __init__(self, operation: Operation, digest: int, task: "WorkflowTask") -> None:
        """Takes the call's identity at once, since tasks may start in any order."""
        self.execution: Execution = task.execution
        execution = self.execution
        self.operation, self.digest = operation, digest
        self.spawn_id: int | None = None
        self.topic: str | None = None
        self.message: int | None = None
        task.last_call = task.identify(operation.name)
        self.id, self.checkpoint = execution.history.match(task.last_call, digest, operation.once)
        handling = execution.being_handled(task)
        self.reacts_to = None if handling is None else execution.blame.called_while_handling(handling, self)
        self.within = task.within
        self.began_after = self.attempt = 0
        self.is_attempting = self.is_cancelled = False
        self.result = _NOT_LOADED

    # As the scope of a step's own code

    def call_step(self, step: Step[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return step.function(*args, **kwargs)

    def run_child(self, child: Call[Any]) -> NoReturn:
        raise not_in_a_workflow(f"Awaiting workflow {child.workflow!r}", START_IT, in_step=True)

    # As the workflow's call

    def begin(self, *, must_be_awaited: bool = False) -> Coroutine[Any, Any, Any]:
        self.execution.tasks.note_call(self, must_be_awaited)
        coroutine = self.run()
        coroutine.__qualname__ = self.operation.name  # type: ignore[attr-defined]  # for "was never awaited"
        return coroutine

    async def run(self) -> Any:
        execution, recorded = self.execution, self.checkpoint
        execution.tasks.note_await(self)
        self.within = getattr(scope.get(), "within", self.within)  # of the task that awaits it
        self.began_after = execution.turns.latest
        is_counted = execution.count_call(recorded is not None)
        if not is_counted or not execution.turns.is_open or (recorded and not self._fits(recorded)):
            await execution.wait_until_cancelled()
        try:
            if (
                execution.work.has_company
                or (recorded is None and self.operation.once)
                or (recorded and recorded.status not in (SUCCESS, ERROR))
            ):
                checkpoint = await self._take_turn()
            elif recorded:
                checkpoint = recorded
            else:
                # Nothing can race with this call or cancel it, so it needs no task and no turn.
                checkpoint = await self._perform()
        except asyncio.CancelledError as cancellation:
            if not execution.is_closed:
                self.cancel()
                execution.blame.raised(cancellation, self)
            raise
        execution.turns.saw(checkpoint.seq)
        if checkpoint.status == SUCCESS and self.result is not _NOT_LOADED:
            return self.result
        return await self._load(checkpoint)

    def _fits(self, recorded: Checkpoint) -> bool:
        if recorded.status in (STARTED, UNKNOWN):
            self.execution.halt(unknown(self, "a worker stopped during it"), recorded)
        elif mismatch := self.execution.history.changed(recorded, self.digest):
            self.execution.halt(mismatch, recorded, mismatched=True)
        else:
            return True
        return False

    async def _perform(self) -> Checkpoint:
        execution = self.execution
        outer = scope.set(self)
        execution.work.call_began()
        try:
            if self.checkpoint is None and (
                execution.history.unused or (self.operation.once and execution.history.once)
            ):
                await execution.newness.check(self)
            return await execution.perform(self)
        finally:
            execution.work.call_ended()
            if scope.get() is self:  # not so when the garbage collector closes an abandoned coroutine
                scope.reset(outer)

    async def _take_turn(self) -> Checkpoint:
        turn: asyncio.Future[Checkpoint] = asyncio.get_running_loop().create_future()
        if self.checkpoint and self.checkpoint.status in FINAL:
            self._offer(turn, self.checkpoint)
        else:
            self._start(turn)
        return await turn

    def _start(self, turn: "asyncio.Future[Checkpoint]") -> None:
        async def attempt_then_offer() -> None:
            self._offer(turn, await self._perform())

        self.execution.tasks.start_for(self, attempt_then_offer)

    def _offer(self, turn: "asyncio.Future[Checkpoint]", checkpoint: Checkpoint) -> None:
        if checkpoint.status == ERROR:
            self.execution.blame.unseen[checkpoint.seq] = checkpoint
        self.execution.turns.offer(checkpoint.seq, partial(self._release, turn, checkpoint))

    def _release(self, turn: "asyncio.Future[Checkpoint]", checkpoint: Checkpoint) -> None:
        if turn.done():
            return
        if checkpoint.status == CANCELLED:  # what cancelled it hasn't happened this time
            self.checkpoint = None
            self._start(turn)
        else:
            turn.set_result(checkpoint)

    async def _load(self, checkpoint: Checkpoint) -> Any:
        execution, stored = self.execution, checkpoint.value or ""
        fault: Exception
        if checkpoint.status == SUCCESS:
            try:
                return self.operation.load(stored, supplied=checkpoint.digest is None)
            except UnloadableValue as unloadable:
                execution.halt(unloadable, checkpoint, mismatched=True)
        elif isinstance(fault := load_exception(stored), UnstorableValue) and checkpoint.spawn_id is None:
            # The step did its work, so the workflow mustn't handle this as a failure and do it again.
            execution.halt(fault, checkpoint)
        else:
            if checkpoint.once:
                execution.history.failed_once.setdefault((checkpoint.name, self.digest), checkpoint.seq)
            execution.blame.unseen.pop(checkpoint.seq, None)
            execution.blame.raised(fault, self)
            try:
                raise fault
            finally:
                del fault  # its traceback holds this frame
        return await execution.wait_until_cancelled()

    def cancel(self) -> None:
        """The workflow no longer wants the result. A `once` attempt under way finishes all the same."""
        execution = self.execution
        if self.is_cancelled or execution.is_closed:
            return
        self.is_cancelled = True
        execution.blame.cancelled(self, execution.turns.last)
        had_ended = self.has_ended
        if not had_ended and not (self.is_attempting and self.operation.once):
            self.reacts_to = execution.turns.last
            self.record(CANCELLED)
            execution.tasks.cancel_for(self)
        self.operation.cancelled(self, had_ended=had_ended)

    @property
    def has_ended(self) -> bool:
        return self.checkpoint is not None and self.checkpoint.status in FINAL

    def next_checkpoint(self, status: str, value: str | None = None, seconds: float = 0.0) -> Checkpoint:
        operation, (task, name, occurrence) = self.operation, self.id
        fields = (
            self.execution.history.take_seq(),
            task,
            name,
            occurrence,
            status,
            operation.once,
            self.began_after,
            self.within,
            self.reacts_to,
            operation.kind,
            self.spawn_id,
            self.execution.history.failed_once.get((operation.name, self.digest)) if operation.once else None,
            self.attempt,
            self.digest,
            value,
            seconds,
            self.topic,
            self.message,
        )
        return tuple.__new__(Checkpoint, fields)  # in a third of the constructor's time

    def record(self, status: str, value: str | None = None) -> "asyncio.Future[None]":
        self.checkpoint = self.next_checkpoint(status, value)
        return self.execution.record(self.checkpoint)

    async def permission(self) -> None:
        """Return once this call may act on the world. From then on, its outcome is recorded."""
        await self.execution.host.regain_lease()
        if not self.execution.is_open:
            await self.execution.wait_until_cancelled()
        self.is_attempting = True

    async def commit(self, status: str, value: str | None = None) -> Checkpoint:
        """Record a checkpoint of a built-in operation, unless the workflow is ending, and wait for its commit."""
        execution = self.execution
        if execution.is_closed or (not execution.is_open and not self.is_attempting):
            await execution.wait_until_cancelled()
        self.is_attempting = False
        checkpoint = self.checkpoint = self.next_checkpoint(status, value)
        with execution.work.in_flight:
            await execution.record(checkpoint)
        return checkpoint

    def idempotency_key(self) -> str:
        claim = self.execution.claim
        repeats = self.execution.history.heritage.reopened.get(self.id, 0)
        parts = (self.execution.first_id[:FORK_STEM_LENGTH], claim.lineage, self.id, self.digest, repeats)
        return str(UUID(bytes=blake2b(orjson.dumps(parts), digest_size=16).digest(), version=4))
