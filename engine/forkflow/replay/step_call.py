"""One call of a step: the workflow's side of it, from the call to the value or exception."""

import asyncio
from collections.abc import Coroutine
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from forkflow.errors import OutcomeUnknown, ReplayMismatch, UnloadableValue, UnstorableValue, not_in_a_workflow
from forkflow.model.call import START_IT, Call
from forkflow.model.checkpoint import (
    CANCELLED,
    ERROR,
    FINAL,
    IN_DOUBT,
    RETRYING,
    STOPPED,
    SUCCESS,
    UNKNOWN,
    CallId,
    Checkpoint,
)
from forkflow.model.exposed import Exposed
from forkflow.model.scope import scope
from forkflow.model.step import Step
from forkflow.model.stops import from_child, unloadable
from forkflow.replay.effect import key_of_call
from forkflow.replay.exposure import begin_encrypting
from forkflow.replay.nesting import call_inside_step
from forkflow.replay.operation import Operation
from forkflow.tuples import constructor
from forkflow.values.digest import Digests, marks_of
from forkflow.values.exceptions import load_exception

if TYPE_CHECKING:
    from forkflow.replay.execution import Execution
    from forkflow.replay.task import WorkflowTask

_NOT_LOADED: Any = object()
_new_checkpoint = constructor(Checkpoint)


class StepCall:
    # Most calls never change these, so an instance gets them only when it does.
    spawn_id: int | None = None
    topic: str | None = None
    earlier_digest: int | None = None  # the one from format 1 that its idempotency key is made from
    message: int | None = None
    reacts_to: int | None = None
    handling: BaseException | None = None  # the exception in whose handler it was made
    is_verifying = False

    def __init__(self, operation: Operation, digests: Digests, task: "WorkflowTask") -> None:
        """Takes the call's id at once, since tasks may start in any order."""
        self.execution: Execution = task.execution
        execution = self.execution
        self.operation, self.digest, self.awaiting = operation, digests.value, task
        self.flat_arguments, self.copies = digests.flat, digests.copies
        self.is_attempting = self.is_cancelled = False
        self.attempt = self.began_after = 0
        self.result: Any = _NOT_LOADED
        self.id = task.identify_call(operation, self.digest)
        if digests.earlier:
            self._keep_earlier_digest(digests.earlier)
        self.checkpoint: Checkpoint | None = None
        if execution.history.last_loaded:
            self.id, self.checkpoint = execution.history.match(self)
            # A cancellation mustn't record over doubt.
            self.is_attempting = self.checkpoint is not None and self.checkpoint.status in IN_DOUBT
        if self.checkpoint is None or self.checkpoint.status not in (SUCCESS, ERROR):
            self.marks = marks_of(digests.trees) if len(digests.trees) > 1 else None  # of one, the digest says as much
            if operation.once:
                operation.effect_of(self)  # a call that can't be identified raises here, like one with wrong arguments
        elif operation.once and self.checkpoint.digest is None:
            operation.effect_of(self)  # it claims a supplied result later, when its arguments may have changed
        if (handling := execution.being_handled(task)) is not None:
            self.handling, self.reacts_to = handling, execution.blame.called_while_handling(handling, self)

    def _keep_earlier_digest(self, earlier: tuple[int, ...]) -> None:
        """A call that format 1 recorded keeps that digest, and so its key."""
        history = self.execution.history
        recorded = history.unused.get(self.first_id) or history.beyond_cut.get(self.first_id)
        if recorded and recorded.digest in earlier:
            self.digest = self.earlier_digest = recorded.digest or 0
        elif not self.operation.once and self.execution.claim.is_from_format_1:
            self.earlier_digest = earlier[0]  # it may have begun, and used its key, with no record

    @property
    def first_id(self) -> CallId:
        """Its id under its step's first name."""
        formerly = self.operation.formerly
        return (self.id[0], formerly[0], self.id[2]) if formerly else self.id

    # As the scope of a step's own code

    def call_step(self, step: Step[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return call_inside_step(self, step, args, kwargs)

    def run_child(self, child: Call[Any]) -> NoReturn:
        raise not_in_a_workflow(f"Awaiting workflow {child.workflow!r}", START_IT, in_step=True)

    def idempotency_key(self) -> str:
        effect = self.operation.effect_of(self)
        return effect.key if effect else key_of_call(self)

    # As the workflow's call

    def begin(self, *, must_be_awaited: bool = False) -> Coroutine[Any, Any, Any]:
        self.execution.tasks.note_call(self, must_be_awaited)
        coroutine = self.run()
        coroutine.__qualname__ = self.operation.name  # type: ignore[attr-defined]  # for "was never awaited"
        return coroutine

    async def run(self) -> Any:
        execution, recorded = self.execution, self.checkpoint
        if execution.tasks.unawaited:
            execution.tasks.unawaited.pop(self, None)
        if type(awaiting := scope.get()) is type(self.awaiting):
            self.awaiting = awaiting
        self.began_after = execution.turns.latest
        count = execution.count_item if self.operation.kind == "emit" else execution.count_call
        if not count(recorded is not None) or not execution.turns.is_open:
            await execution.wait_until_cancelled()
        if recorded and not execution.plainly_fits(self, recorded):
            await execution.check_fit(self, recorded)
        try:
            if execution.work.has_company or (recorded and recorded.status not in execution.inline_statuses):
                checkpoint = await self._take_turn()
            elif recorded and recorded.status in (SUCCESS, ERROR):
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

    async def _perform(self) -> Checkpoint:
        execution = self.execution
        outer = scope.set(self)
        execution.work.call_began()
        try:
            if self.checkpoint is None and execution.history.unused and execution.is_strict:
                await execution.strictness.check_new_call(self)
            checkpoint = await execution.perform(self)
            while checkpoint.status == RETRYING:
                checkpoint = await self.operation.perform(self)
            return await execution.wait_until_cancelled() if checkpoint.status == UNKNOWN else checkpoint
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
        if checkpoint.status == SUCCESS:
            if checkpoint.digest is None and (codec := self.operation.supplied_results) and codec.has_secrets:
                # Not awaited, or the workflow's tasks would go on in another order than on replay.
                begin_encrypting(execution, Exposed(execution.claim, codec, stored, checkpoint.seq))
            try:
                return self.operation.load(stored, supplied=checkpoint.digest is None)
            except UnloadableValue as error:
                execution.halt(unloadable(error, checkpoint), checkpoint, mismatched=True)
        elif isinstance(fault := load_exception(stored), UnstorableValue) and checkpoint.spawn_id is None:
            # The step did its work, so the workflow mustn't handle this as a failure and do it again.
            execution.halt(fault, checkpoint)
        elif isinstance(fault, OutcomeUnknown | ReplayMismatch) and checkpoint.spawn_id is not None:
            execution.halt(from_child(fault, checkpoint.topic or ""), checkpoint)
        else:
            execution.blame.unseen.pop(checkpoint.seq, None)
            execution.blame.raised(fault, self)
            try:
                raise fault
            finally:
                del fault  # its traceback holds this frame
        return await execution.wait_until_cancelled()

    def cancel(self) -> None:
        """The workflow no longer wants the result. An effect under way finishes all the same."""
        execution = self.execution
        if self.is_cancelled or execution.is_closed:
            return
        self.is_cancelled = True
        execution.blame.cancelled(self, execution.turns.last)
        had_ended = self.has_ended
        if not had_ended and not (self.is_attempting and self.operation.once):
            self.reacts_to = execution.turns.last
            if not (self.checkpoint and self.checkpoint.status == STOPPED and not execution.is_open):
                self.record(CANCELLED)
            execution.tasks.cancel_for(self)
        self.operation.cancelled(self, had_ended=had_ended)

    @property
    def has_ended(self) -> bool:
        return self.checkpoint is not None and self.checkpoint.status in FINAL

    def forget_result(self) -> None:
        self.result = _NOT_LOADED

    def next_checkpoint(self, status: str, value: str | None = None, seconds: float = 0.0) -> Checkpoint:
        operation, (task, name, occurrence) = self.operation, self.id
        effect = operation.effect if operation.once else None
        return _new_checkpoint(
            self.execution.history.take_seq(),
            task,
            name,
            occurrence,
            status,
            operation.once,
            self.began_after,
            self.awaiting.within,
            self.reacts_to,
            operation.kind,
            spawn_id=self.spawn_id,
            undoes=effect.target.seq if effect and effect.target else None,
            effect=effect.identity if effect else None,
            attempt=self.attempt,
            digest=self.digest,
            value=value,
            age=seconds,
            topic=self.topic,
            message=self.message,
            marks=self.marks,
        )

    def record(self, status: str, value: str | None = None) -> "asyncio.Future[bool | None]":
        self.checkpoint = self.next_checkpoint(status, value)
        return self.execution.record(self.checkpoint)

    async def permission(self) -> None:
        """Return once this call may act on the world. From then on, its outcome is recorded."""
        if not self.execution.host.has_lease():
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
