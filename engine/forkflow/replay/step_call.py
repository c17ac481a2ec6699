"""One call of a step: the workflow's side of it, from the call to the value or exception."""

import asyncio
from collections.abc import Coroutine
from functools import partial
from hashlib import blake2b
from typing import TYPE_CHECKING, Any
from uuid import UUID

import orjson

from forkflow.errors import UnloadableValue, UnstorableValue
from forkflow.replay.attempts import unknown
from forkflow.replay.checkpoint import (
    CANCELLED,
    ERROR,
    FINAL,
    STARTED,
    SUCCESS,
    UNKNOWN,
    Checkpoint,
)
from forkflow.replay.operation import Operation
from forkflow.replay.scope import Branch, scope
from forkflow.values.exceptions import load_exception

if TYPE_CHECKING:
    from forkflow.replay.execution import Execution

_NOT_LOADED: Any = object()


class StepCall:
    __slots__ = (
        "args",
        "attempt",
        "began_after",
        "checkpoint",
        "digest",
        "execution",
        "id",
        "is_attempting",
        "is_cancelled",
        "kwargs",
        "message",
        "operation",
        "place",
        "reacts_to",
        "result",
        "topic",
        "within",
    )

    def __init__(self, operation: Operation, digest: int, branch: Branch) -> None:
        """Takes the call's identity at once, since tasks may start in any order."""
        self.execution: Execution = branch.execution
        execution = self.execution
        self.operation, self.digest = operation, digest
        self.args: tuple[Any, ...] = ()
        self.kwargs: dict[str, Any] = {}
        self.place: int | None = None
        self.topic: str | None = None
        self.message: int | None = None
        branch.last_call = branch.identify(operation.name)
        self.id, self.checkpoint = execution.history.match(branch.last_call, digest, operation.once)
        handling = execution.being_handled(branch)
        self.reacts_to = None if handling is None else execution.blame.called_while_handling(handling, self)
        self.within = branch.within
        self.began_after = self.attempt = 0
        self.is_attempting = self.is_cancelled = False
        self.result = _NOT_LOADED

    def begin(self) -> Coroutine[Any, Any, Any]:
        self.execution.last_call = self
        coroutine = self.run()
        coroutine.__qualname__ = self.operation.name  # type: ignore[attr-defined]  # for "was never awaited"
        return coroutine

    async def run(self) -> Any:
        execution, recorded = self.execution, self.checkpoint
        if execution.unawaited:
            execution.unawaited.pop(self, None)
        if type(awaiting := scope.get()) is Branch:
            self.within = awaiting.within
        self.began_after = execution.turns.latest
        is_counted = execution.count_call(recorded is not None)
        if not is_counted or not execution.turns.is_open or (recorded and not self._fits(recorded)):
            await execution.stay()
        try:
            if (
                execution.rivals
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
        execution.turns.saw(checkpoint.position)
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
        execution.performing += 1
        try:
            if self.checkpoint is None and (
                execution.history.unused or (self.operation.once and execution.history.once)
            ):
                await execution.newness.check(self)
            return await execution.perform(self)
        finally:
            execution.performing -= 1
            execution.may_be_idle()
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

        self.execution.start_step_task(self, attempt_then_offer)

    def _offer(self, turn: "asyncio.Future[Checkpoint]", checkpoint: Checkpoint) -> None:
        if checkpoint.status == ERROR:
            self.execution.blame.unseen[checkpoint.position] = checkpoint
        self.execution.turns.offer(checkpoint.position, partial(self._release, turn, checkpoint))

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
        elif isinstance(fault := load_exception(stored), UnstorableValue) and checkpoint.place is None:
            # The step did its work, so the workflow mustn't handle this as a failure and do it again.
            execution.halt(fault, checkpoint)
        else:
            if checkpoint.once:
                execution.failed_once.setdefault((checkpoint.name, self.digest), checkpoint.position)
            execution.blame.unseen.pop(checkpoint.position, None)
            execution.blame.raised(fault, self)
            try:
                raise fault
            finally:
                del fault  # its traceback holds this frame
        return await execution.stay()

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
            execution.cancel_step_task(self)
        self.operation.cancelled(self, had_ended=had_ended)

    @property
    def has_ended(self) -> bool:
        return self.checkpoint is not None and self.checkpoint.status in FINAL

    def next_checkpoint(self, status: str, value: str | None = None, seconds: float = 0.0) -> Checkpoint:
        operation, (branch, name, occurrence) = self.operation, self.id
        fields = (
            self.execution.history.take_position(),
            branch,
            name,
            occurrence,
            status,
            operation.once,
            self.began_after,
            self.within,
            self.reacts_to,
            operation.kind,
            self.place,
            self.execution.failed_once.get((operation.name, self.digest)) if operation.once else None,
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
        if self.execution.ending is not None:
            await self.execution.stay()
        self.is_attempting = True

    async def commit(self, status: str, value: str | None = None) -> Checkpoint:
        """Record a checkpoint of a built-in operation, unless the workflow is ending, and wait for its commit."""
        execution = self.execution
        if execution.is_closed or (execution.ending is not None and not self.is_attempting):
            await execution.stay()
        self.is_attempting = False
        checkpoint = self.checkpoint = self.next_checkpoint(status, value)
        with execution.flying():
            await execution.record(checkpoint)
        return checkpoint

    def idempotency_key(self) -> str:
        claim = self.execution.claim
        repeats = self.execution.history.heritage.reopened.get(self.id, 0)
        # Only as much of the first id as a fork's id holds.
        parts = (self.execution.first_id[:230], claim.lineage, self.id, self.digest, repeats)
        return str(UUID(bytes=blake2b(orjson.dumps(parts), digest_size=16).digest(), version=4))
