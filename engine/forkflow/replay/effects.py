"""Executes effects: `once` steps, transactions and sends. Each asks the ledger before it acts."""

import asyncio
from collections.abc import Awaitable
from time import monotonic
from typing import TYPE_CHECKING, Any

from forkflow.errors import NotApplied, OutcomeUnknown, ReplayMismatch
from forkflow.model.checkpoint import (
    CANCELLED,
    ERROR,
    IN_DOUBT,
    LIGHT_BYTES,
    RETRYING,
    STARTED,
    SUCCESS,
    UNKNOWN,
    Checkpoint,
    first_seq,
)
from forkflow.model.connections import Lend
from forkflow.model.doubt import leaves_doubt
from forkflow.model.identity import check_places
from forkflow.model.ledger import Action, Condition, Entry
from forkflow.model.step import Verifier
from forkflow.model.stops import changed_call, unknown_outcome, unreadable_after_cut
from forkflow.model.wrapping import NotAttempted
from forkflow.replay.attempts import ResultLost, RunStep, halt_in_doubt
from forkflow.replay.effect import Effect
from forkflow.replay.inner_effects import InnerEffects
from forkflow.replay.threads import waiting_for_thread
from forkflow.values.exceptions import dump_exception, load_exception
from forkflow.values.snapshot import take_copy

if TYPE_CHECKING:
    from forkflow.replay.step_call import StepCall

_LEAST_ATTEMPTS_WITH_VERIFY = 2
_THREAD_PATIENCE_SECONDS = 60.0  # for an attempt that timed out, and may yet take effect


class RunEffect(RunStep):
    """A `once` step. It commits a marker, acts, and commits the outcome."""

    once = True
    inner: InnerEffects | None = None  # once it has called another `once` step
    _has_effect = False

    def effect_of(self, call: "StepCall") -> Effect:
        if not self._has_effect:
            if self.step.once_per:
                check_places(self.name, self.step.once_per, self.step.parameters, self.args, self.kwargs)
            self.effect, self._has_effect = Effect(self.step, self.arguments, call), True
            self._keep_arguments(call)
        return self.effect

    def _keep_arguments(self, call: "StepCall") -> None:
        """Attempts and `verify` must get what the ledger has, though the workflow may go on to change its objects."""
        made, call.copies = call.copies or {}, None
        copies = {id(value): take_copy(made, value) for value in (*self.args, *self.kwargs.values())}
        self.args, self.kwargs, self.arguments = (
            tuple([copies[id(value)] for value in self.args]),
            {name: copies[id(value)] for name, value in self.kwargs.items()},
            {name: copies.get(id(value), value) for name, value in self.arguments.items()},
        )

    async def perform(self, call: "StepCall") -> Checkpoint:
        execution, ledger, effect, began = call.execution, call.execution.ledger, self.effect, monotonic()
        if call.checkpoint:
            await self.resume(call, call.checkpoint)
        if execution.claim.is_branch:
            return await self._in_branch(call)
        if call.checkpoint and call.checkpoint.status in IN_DOUBT:
            with execution.work.in_flight:
                action, entry = await ledger.ask(call, self)
                if action is Action.SETTLE:
                    return await self._settle(call, began, is_resumed=True)
        if ledger.is_busy:
            await ledger.settled()
        action, entry = Action.ATTEMPT, None
        must_ask = not self._may_go_unasked(call, effect)
        while True:
            call.is_attempting = False
            if call.is_cancelled:  # while the database was refusing it
                call.record(CANCELLED)
                raise asyncio.CancelledError
            if must_ask:
                action, entry = await ledger.ask(call, self)
            is_large = self.name in execution.host.memory.expected or execution.history.characters > LIGHT_BYTES
            needs_room = is_large or not self.step.runs_on_loop
            if needs_room and action is Action.ATTEMPT:
                await self.make_room(call, is_large)
            elif not execution.is_open or not execution.host.has_lease():
                await call.permission()
            call.is_attempting = True
            with execution.work.in_flight:
                if action is Action.ATTEMPT:
                    call.attempt += 1
                    try:
                        checkpoint = await self._act(call, began)
                    finally:
                        if needs_room:
                            execution.host.runners.release(call)
                    call.attempt -= checkpoint is None
                else:
                    checkpoint = await self._take_over(call, action, entry)
                if checkpoint and checkpoint.status == UNKNOWN:
                    return await self._settle(call, began, is_resumed=action is Action.SETTLE)
                if checkpoint:
                    return checkpoint
            must_ask = True

    def _may_go_unasked(self, call: "StepCall", effect: Effect) -> bool:
        """Then the commit of its marker is the question, which saves a round trip."""
        is_resumed = call.checkpoint is not None and effect.condition is not Condition.OWN
        effect.condition, effect.key = Condition.CLEAR, effect.key or effect.new_key(call)
        return not (is_resumed or self.formerly or self.step.undoes is not None)

    # These return None if the ledger has changed since it was asked.

    async def _take_over(self, call: "StepCall", action: Action, entry: Entry | None) -> Checkpoint | None:
        if entry and action is Action.REUSE:
            return await call.execution.ledger.reuse(call, entry)
        return await call.execution.ledger.record(call, UNKNOWN, _cut_off(call), is_attempt=False)

    async def _act(self, call: "StepCall", began: float) -> Checkpoint | None:
        execution = call.execution
        if not await execution.ledger.record(call, STARTED):
            return None
        # A worker that froze while the marker was committed may have lost the workflow since.
        if not execution.host.has_lease():
            await execution.host.regain_lease()
        if execution.is_closed:
            raise asyncio.CancelledError
        self.inner = None  # an earlier attempt's are known to have failed
        try:
            status, stored = SUCCESS, await self.result(call, self.step.function, self.step.is_async)
        except BaseException as error:
            status, stored = self.failed(call, error)
        return await self._finish(call, status, stored, began)

    def _finish(self, call: "StepCall", status: str, stored: str, began: float) -> Awaitable[Checkpoint | None]:
        if call.execution.is_closed:  # it swallowed the cancellation
            raise asyncio.CancelledError
        call.is_attempting = status == UNKNOWN  # a cancellation mustn't record over doubt
        return call.execution.ledger.record(call, status, stored, seconds=monotonic() - began)

    def leaves_doubt(self, call: "StepCall", error: BaseException) -> bool:
        if isinstance(error, ResultLost) or (self.inner and self.inner.leave_doubt(error, self.step.not_applied)):
            return True
        if self.judged and (self.judged[1] or error is self.judged[0]):
            return self.judged[1]
        return leaves_doubt(error, self.step.not_applied, call.handling)

    # Doubt

    async def _settle(self, call: "StepCall", began: float, *, is_resumed: bool = False) -> Checkpoint:
        """Ask the step's verify function. The workflow stops unless that answers."""
        doubt = call.checkpoint
        if doubt is None or doubt.status == STARTED:
            doubt = await self._finish(call, UNKNOWN, _cut_off(call), began)
        assert doubt is not None  # a call's own change is never refused
        if (verifier := self._verifier()) is None:
            return halt_in_doubt(call, doubt)
        if doubt.seq < first_seq(call.execution.claim.generation):  # a fork's attempts start again
            call.attempt = 0
        is_over = await call.execution.host.runners.outlast(call, _THREAD_PATIENCE_SECONDS)
        await asyncio.sleep(verifier.delay)
        await call.execution.host.regain_lease()
        call.is_verifying = True
        try:
            status, stored = SUCCESS, await self.result(call, verifier.function, verifier.is_async)
        except BaseException as error:
            failure = self.as_failure(error)
            if self._denies(failure) and not is_over:
                status, stored = UNKNOWN, dump_exception(unknown_outcome(call.id, "its thread still runs"))
            else:
                status, stored = self._unverified(call, doubt, failure, is_resumed)
        finally:
            call.is_verifying = False
        checkpoint = await self._finish(call, status, stored, began) or doubt
        return halt_in_doubt(call, checkpoint) if status == UNKNOWN else checkpoint

    def _unverified(
        self, call: "StepCall", doubt: Checkpoint, error: BaseException, is_resumed: bool
    ) -> tuple[str, str]:
        if self._denies(error) and not (self.inner and self.inner.leave_doubt(error)):
            return self._not_applied(call, doubt, error, is_resumed)
        cause = error.error if isinstance(error, ResultLost | NotAttempted) else error
        unknown = unknown_outcome(call.id, f"its verify function raised {type(cause).__name__}: {cause}".rstrip(". :"))
        unknown.__cause__ = cause
        return UNKNOWN, dump_exception(unknown)

    def _verifier(self) -> Verifier | None:
        return self.step.verifier

    def _denies(self, error: BaseException) -> bool:
        return isinstance(error, NotApplied)

    def _not_applied(
        self, call: "StepCall", doubt: Checkpoint, denial: BaseException, is_resumed: bool
    ) -> tuple[str, str]:
        """The attempt has failed after all. The workflow sees the error that had caused the doubt, if there was one."""
        recorded = load_exception(doubt.value or "")
        error = recorded.__cause__ if isinstance(recorded.__cause__, Exception) and not is_resumed else denial
        if isinstance(error, OutcomeUnknown):
            error = denial
        is_retried = call.attempt < _LEAST_ATTEMPTS_WITH_VERIFY or self.step.retry.allows_another(call.attempt, error)
        return RETRYING if is_retried and not call.is_cancelled else ERROR, dump_exception(error)

    # Replay

    def mismatch(self, call: "StepCall", recorded: Checkpoint) -> ReplayMismatch | None:
        effect, claim = self.effect_of(call), call.execution.claim
        if not recorded.may_hold_effects:
            return super().mismatch(call, recorded)
        if effect.unreadable and recorded.seq < claim.input_since:
            return unreadable_after_cut(recorded, effect.unreadable)
        is_same_effect = recorded.effect in (effect.identity, call.digest)
        if recorded.digest == call.digest or (recorded.digest is None and (is_same_effect or recorded.effect is None)):
            if recorded.is_beyond_cut or (recorded.digest is None and not recorded.is_reused):
                call.execution.ledger.claim(call, recorded)
            return None
        may_trust = is_same_effect and bool(effect.once_per)
        if may_trust and recorded.seq < claim.trusted_below:
            return None
        return changed_call(recorded, self.changed_arguments(recorded), "", may_trust=may_trust)

    async def explain(self, mismatch: ReplayMismatch, call: "StepCall", recorded: Checkpoint) -> None:
        names, values = await call.execution.ledger.what_changed(call, recorded)
        if names:
            mismatch.args = changed_call(recorded, names, values, may_trust=False).args

    def cancelled(self, call: "StepCall", *, had_ended: bool) -> None:
        if call.is_attempting or (call.checkpoint and call.checkpoint.may_hold_effects):
            call.execution.ledger.release(call)

    async def _in_branch(self, call: "StepCall") -> Checkpoint:
        if (entry := await call.execution.ledger.borrow(call, self)) is None:
            call.execution.stop_before(call)
            await call.execution.wait_until_cancelled()
        await call.permission()
        with call.execution.work.in_flight:
            return await call.execution.ledger.copy(call, entry)


class RunTransaction(RunEffect):
    """It commits together with its checkpoint and its entry, so it needs no marker."""

    kind = "transaction"

    def _may_go_unasked(self, call: "StepCall", effect: Effect) -> bool:
        """Its function runs before its commit can be refused. So it asks first unless the ledger can hold nothing."""
        may_go = super()._may_go_unasked(call, effect) and call.execution.ledger.is_untouched and not call.checkpoint
        effect.condition = Condition.AS_READ
        return may_go and not effect.once_per

    async def _act(self, call: "StepCall", began: float) -> Checkpoint | None:
        async def work(lend: Lend) -> Checkpoint:
            def on_loop(_: None, /, *args: Any, **kwargs: Any) -> Any:
                return lend(self.step.function, *args, **kwargs)

            async def in_thread(*args: Any, **kwargs: Any) -> Any:
                with waiting_for_thread():
                    return await on_loop(*args, **kwargs)

            function = on_loop if self.step.is_async else in_thread
            stored = await self.result(call, function, True, None)  # None keeps the connection's place
            return call.next_checkpoint(SUCCESS, stored, monotonic() - began)

        try:
            return await call.execution.ledger.transact(call, self.step, work)
        except BaseException as error:
            status, stored = self.failed(call, error)
        return await self._finish(call, status, stored, began)

    def leaves_doubt(self, call: "StepCall", error: BaseException) -> bool:
        return RunStep.leaves_doubt(self, call, error)


def _cut_off(call: "StepCall") -> str:
    return dump_exception(unknown_outcome(call.id, "a worker stopped during it"))
