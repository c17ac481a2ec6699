"""One call of a step: the workflow's side of it, from the call to the value or exception."""

import asyncio
from functools import partial
from hashlib import blake2b
from typing import TYPE_CHECKING, Any
from uuid import UUID

import orjson

from forkflow.errors import OutcomeUnknown, UnloadableValue, UnstorableValue
from forkflow.replay.attempts import make_attempts
from forkflow.replay.checkpoint import (
    CANCELLED,
    ERROR,
    FINAL,
    STARTED,
    SUCCESS,
    UNKNOWN,
    Checkpoint,
    describe,
)
from forkflow.replay.scope import Branch, scope
from forkflow.values.digest import digest_arguments
from forkflow.values.exceptions import load_exception
from forkflow.values.tags import Misfit

if TYPE_CHECKING:
    from forkflow.definitions.step import Step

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
        "reacts_to",
        "result",
        "step",
        "within",
    )

    def __init__(self, step: "Step[..., Any]", args: tuple[Any, ...], kwargs: dict[str, Any], branch: Branch) -> None:
        """Takes the call's identity at once, since tasks may start in any order."""
        self.execution = execution = branch.execution
        self.step, self.args, self.kwargs = step, args, kwargs
        try:
            self.digest = digest_arguments(step.parameters.by_name(args, kwargs), step.parameters.defaults)
        except Misfit as misfit:
            raise UnstorableValue(f"{misfit.describe(f'An argument of step {step.name!r}')}.") from None
        self.id = branch.last_call = branch.identify(step.name)
        self.checkpoint = execution.history.unused.pop(self.id, None)
        handling = execution.being_handled(branch)
        self.reacts_to = None if handling is None else execution.blame.called_while_handling(handling, self)
        self.within = branch.within
        self.began_after = self.attempt = 0
        self.is_attempting = self.is_cancelled = False
        self.result = _NOT_LOADED

    async def run(self) -> Any:
        execution, recorded = self.execution, self.checkpoint
        if type(awaiting := scope.get()) is Branch:
            self.within = awaiting.within
        self.began_after = execution.turns.latest
        if not execution.count_call() or not execution.turns.is_open or (recorded and not self._fits(recorded)):
            await execution.stay()
        try:
            if execution.rivals or (recorded.status not in (SUCCESS, ERROR) if recorded else self.step.once):
                checkpoint = await self._take_turn()
            elif recorded:
                checkpoint = recorded
            else:
                # Nothing can race with this call or cancel it, so it needs no task and no turn.
                checkpoint = await make_attempts(self)
        except asyncio.CancelledError as cancellation:
            self.cancel()
            execution.blame.raised(cancellation, self)
            raise
        execution.turns.saw(checkpoint.position)
        if checkpoint.status == SUCCESS and self.result is not _NOT_LOADED:
            return self.result
        return await self._load(checkpoint)

    def _fits(self, recorded: Checkpoint) -> bool:
        if recorded.status in (STARTED, UNKNOWN):
            self.execution.halt(self.unknown("a worker stopped during it"), recorded)
        elif mismatch := self.execution.history.mismatch(recorded, self.digest):
            self.execution.halt(mismatch, recorded, mismatched=True)
        else:
            return True
        return False

    async def _take_turn(self) -> Checkpoint:
        turn: asyncio.Future[Checkpoint] = asyncio.get_running_loop().create_future()
        if self.checkpoint and self.checkpoint.status in FINAL:
            self._offer(turn, self.checkpoint)
        else:
            self._start(turn)
        return await turn

    def _start(self, turn: "asyncio.Future[Checkpoint]") -> None:
        async def attempt_then_offer() -> None:
            self._offer(turn, await make_attempts(self))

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
                return (self.step.supplied_results if checkpoint.digest is None else self.step.results).load(stored)
            except UnloadableValue as unloadable:
                execution.halt(unloadable, checkpoint, mismatched=True)
        elif isinstance(fault := load_exception(stored), UnstorableValue):
            # The step did its work, so the workflow mustn't handle this as a failure and do it again.
            execution.halt(fault, checkpoint)
        else:
            execution.blame.unseen.pop(checkpoint.position, None)
            execution.blame.raised(fault, self)
            raise fault
        return await execution.stay()

    def cancel(self) -> None:
        """The workflow no longer wants the result. A `once` attempt under way finishes all the same."""
        execution = self.execution
        if self.is_cancelled or execution.is_closed:
            return
        self.is_cancelled = True
        execution.blame.cancelled(self, execution.turns.last)
        if not self.has_ended and not (self.is_attempting and self.step.once):
            self.reacts_to = execution.turns.last
            self.record(CANCELLED)
            execution.cancel_step_task(self)

    @property
    def has_ended(self) -> bool:
        return self.checkpoint is not None and self.checkpoint.status in FINAL

    def record(self, status: str, value: str | None = None, seconds: float = 0.0) -> "asyncio.Future[None]":
        self.checkpoint = Checkpoint(
            self.execution.history.next_position,
            *self.id,
            status,
            self.step.once,
            self.began_after,
            self.within,
            self.reacts_to,
            self.attempt,
            self.digest,
            value,
            seconds,
        )
        return self.execution.record(self.checkpoint)

    def unknown(self, cause: str) -> OutcomeUnknown:
        name = self.step.name
        return OutcomeUnknown(
            f"It isn't known whether {describe(self.id)} took effect: {cause}. Find out, then fork with "
            f"results={{{name!r}: ...}} if it did, or rerun=[{name!r}] if it didn't."
        )

    def idempotency_key(self) -> str:
        claim = self.execution.claim
        repeats = self.execution.history.reopened.get(self.id, 0)
        parts = (self.execution.first_id, claim.lineage, self.id, self.digest, repeats)
        return str(UUID(bytes=blake2b(orjson.dumps(parts), digest_size=16).digest(), version=4))
