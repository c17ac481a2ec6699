"""An execution's dealings with its tree's ledger. The rules are in model/ledger.py."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import Context
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import orjson

from forkflow.errors import ForkflowError, ReplayMismatch
from forkflow.model import stops
from forkflow.model.checkpoint import (
    ERROR,
    RETRYING,
    STARTED,
    STOPPED,
    SUCCESS,
    UNKNOWN,
    WAITING,
    Checkpoint,
    first_seq,
)
from forkflow.model.connections import Lend
from forkflow.model.ledger import Action, Answer, Condition, Entry, LedgerChange, Question, call_number, decide
from forkflow.model.status import EffectState
from forkflow.model.step import Step
from forkflow.replay.effect import Effect
from forkflow.replay.undoing import Target, Targets
from forkflow.tuples import constructor
from forkflow.values.exceptions import dump_exception

if TYPE_CHECKING:
    from forkflow.replay.effects import RunEffect
    from forkflow.replay.execution import Execution
    from forkflow.replay.step_call import StepCall

_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.02, 5.0
_PATIENCE_SECONDS = 60.0  # with tasks and workflows that are asleep, and may claim an effect when they wake
_OWN = Condition.OWN
_new_change = constructor(LedgerChange)
_GOING_ON = (Action.ATTEMPT, Action.REUSE, Action.SETTLE)
_NEWS = ("news", "")
_STATES: dict[str, str] = {
    STARTED: EffectState.STARTED.value,
    SUCCESS: EffectState.DONE.value,
    ERROR: EffectState.FAILED.value,
    RETRYING: EffectState.FAILED.value,
    UNKNOWN: EffectState.UNKNOWN.value,
}


class ExecutionLedger:
    def __init__(self, execution: "Execution") -> None:
        self._execution = execution
        claim = execution.claim
        self.is_untouched = not (claim.generation or claim.is_child or claim.continued)  # by anyone else
        self.unconfirmed = 0  # writes that the database may yet refuse or roll back
        self.writes: defaultdict[str, int] = defaultdict(int)  # by step
        self._updates: set[asyncio.Task[None]] = set()
        self._borrowed: set[str] = set()
        self._polls = 0

    @cached_property
    def targets(self) -> Targets:
        return Targets(self._execution)

    # Asking

    async def ask(self, call: "StepCall", operation: "RunEffect") -> tuple[Action, Entry | None]:
        """Wait until the call may attempt, reuse or settle an entry, and aim its effect there. Or stop the workflow."""
        claim, clock, effect = self._execution.claim, self._execution.host.clock, operation.effect_of(call)
        was_waiting, was_quiet = call.checkpoint and call.checkpoint.status == WAITING, False
        began = claim.claimed_at - call.checkpoint.age if call.checkpoint and was_waiting else clock.earliest()
        while True:
            action, entry = await self._decide(call, operation)
            if entry is None or action in _GOING_ON:
                return action, entry
            if action is Action.UNCLAIMED and not was_quiet:
                if was_quiet := await self._is_all_quiet(began + _PATIENCE_SECONDS):
                    continue  # it may have been claimed meanwhile
            elif action is not Action.WAIT:
                await self._stop(call, _error(call, effect, action, entry, self._allowed_new))
            if not call.checkpoint or call.checkpoint.status != WAITING:
                await call.commit(WAITING)  # which also tells the tree's other workflows not to wait for this one
            await self._pause(min(max(clock.earliest() - began, _FIRST_POLL_SECONDS), _LONGEST_POLL_SECONDS))

    async def _decide(self, call: "StepCall", operation: "RunEffect") -> tuple[Action, Entry | None]:
        """What the ledger says now. If the call may go on, its effect is aimed at that entry."""
        claim, effect = self._execution.claim, operation.effect_of(call)
        if not call.is_attempting:  # its own release would be waiting for it
            await self.settled()
        if operation.step.undoes is not None:
            effect.target = await self.targets.find(operation)
        # `allow_new` answers for the effects that the operator could see, and not for this run's own.
        # Nor can an effect that is older than an undo's target have undone it.
        since = claim.run if operation.name in self._allowed_new else effect.target.made_by if effect.target else 0
        is_trusted = claim.trusted_below >= first_seq(claim.generation) - 1 > 0
        while True:
            question, answer = await self._look(call, effect)
            action, entry = decide(question, answer, self._execution.history.has, is_trusted=is_trusted, since=since)
            if action is not Action.ATTEMPT or entry or all(each.key != question.key for each in answer.matches):
                break
            effect.repeats += 1  # an earlier effect has that key
        if action in _GOING_ON:
            is_own = entry and action is Action.SETTLE and question.owns(entry)
            effect.aim_at(entry, call, Condition.OWN if is_own else Condition.AS_READ)
        return action, entry

    @property
    def _allowed_new(self) -> list[str]:
        return list(orjson.loads(self._execution.claim.allow_new or "[]"))

    async def _pause(self, seconds: float, subject: tuple[str, str] | None = None) -> None:
        self._polls += 1
        try:
            await self._execution.waits.wait(self._execution.host.clock.earliest() + seconds, subject)
        finally:
            self._polls -= 1

    async def borrow(self, call: "StepCall", operation: "RunEffect") -> Entry | None:
        """A branch may read the results of its lineage's effects, and changes no entry."""
        question, answer = await self._look(call, operation.effect_of(call))
        history = self._execution.history
        for entry in answer.matches:
            is_taken = entry.key in self._borrowed or (
                entry.seq < first_seq(self._execution.claim.generation) and history.has(entry.seq)
            )
            is_same = (entry.lineage, entry.digest, entry.state) == (question.lineage, call.digest, EffectState.DONE)
            if is_same and not is_taken and not operation.effect_of(call).unreadable:
                self._borrowed.add(entry.key)
                return entry
        return None

    async def what_changed(self, call: "StepCall", recorded: Checkpoint) -> tuple[list[str], str]:
        """The arguments that differ from the recorded call's, and a sentence with both values of each."""
        effect = call.operation.effect
        for entry in (await self._look(call, effect))[1].matches:
            if (entry.lineage, entry.seq) == (self._execution.claim.lineage, recorded.seq):
                return stops.differing(entry.arguments, effect.arguments), stops.both_values(
                    entry.arguments, effect.arguments
                )
        return [], ""

    async def _look(self, call: "StepCall", effect: Effect) -> tuple[Question, Answer]:
        claim, host = self._execution.claim, self._execution.host
        question = Question(
            claim.root,
            claim.lineage,
            call_number(call.id),
            call.checkpoint.seq if call.checkpoint else None,
            effect.identity,
            call.digest,
            effect.new_key(call),
            orjson.dumps(effect.step.names).decode(),
            effect.once_per,
            effect.target.key if effect.target else None,
            host.ledger.once_per_steps if effect.once_per else None,
            not effect.unreadable,
            claim.is_branch,
        )
        return question, await host.ledger.ask(question)

    async def _is_all_quiet(self, until: float) -> bool:
        """Another task or workflow may be on its way to claim what is unclaimed."""
        execution = self._execution
        await self._until_blocked()
        waits, seq = execution.waits, execution.history.next_seq
        is_waking = execution.timers.sleeps_ending_by(until)
        if is_waking or waits.sleeps_ending_by(until) > self._polls:
            return False
        with execution.work.holding_back():
            if await execution.host.ledger.is_tree_busy(execution.claim, until):
                return False
        if waits.wants_news:  # as of a child that has just ended
            await self._pause(0, _NEWS)
            await self._until_blocked()
        return seq == execution.history.next_seq

    async def _until_blocked(self) -> None:
        with self._execution.work.holding_back():
            await self._execution.until_blocked()

    async def _stop(self, call: "StepCall", error: ForkflowError) -> NoReturn:
        execution = self._execution
        if execution.is_open:
            call.record(STOPPED, dump_exception(error))  # so that an operator's options have a call to name
            execution.halt(error, call.checkpoint, mismatched=isinstance(error, ReplayMismatch))
        await execution.wait_until_cancelled()

    # Writing

    def record(
        self, call: "StepCall", status: str, value: str | None = None, *, seconds: float = 0.0, is_attempt: bool = True
    ) -> Awaitable[Checkpoint | None]:
        """Commit a checkpoint together with the change to its entry. None if the database refused both."""
        checkpoint = call.next_checkpoint(status, value, seconds)
        return self._commit(call, checkpoint, self._change(call, checkpoint, is_attempt))

    async def reuse(self, call: "StepCall", entry: Entry) -> Checkpoint | None:
        is_claimed = not entry.is_released and (
            entry.lineage != self._execution.claim.lineage or self._execution.history.has(entry.seq)
        )
        if is_claimed:  # by another call with the same `once_per` identity
            return await self.copy(call, entry)
        checkpoint = _reused(call, entry)
        return await self._commit(call, checkpoint, self._change(call, checkpoint, False))

    async def copy(self, call: "StepCall", entry: Entry) -> Checkpoint:
        checkpoint = call.checkpoint = _reused(call, entry)
        await self._execution.record(checkpoint)
        return checkpoint

    async def transact(
        self, call: "StepCall", step: Step[..., Any], work: Callable[[Lend], Awaitable[Checkpoint]]
    ) -> Checkpoint | None:
        async def work_and_change(lend: Lend) -> tuple[Checkpoint, LedgerChange]:
            return (checkpoint := await work(lend)), self._change(call, checkpoint, True)

        self.unconfirmed += 1
        try:
            checkpoint = await self._execution.host.transactions.run(self._execution, step, work_and_change)
        finally:
            self.unconfirmed -= 1
        if checkpoint:
            call.checkpoint = checkpoint
            self.writes[call.operation.name] += 1
        else:
            call.forget_result()
        return checkpoint

    def undoing(self, checkpoint: Checkpoint, target: Target) -> LedgerChange | None:
        """The change that goes with the success of a plain step."""
        claim = self._execution.claim
        if target.key is None or claim.is_branch:
            return None
        self.targets.note_undone(target)
        return LedgerChange(
            claim.run,
            claim.token,
            checkpoint.seq,
            claim.root,
            claim.lineage,
            undoes=target.key,
            undone_identity=target.identity,
        )

    async def _commit(self, call: "StepCall", checkpoint: Checkpoint, change: LedgerChange) -> Checkpoint | None:
        effect, before, call.checkpoint = call.operation.effect, call.checkpoint, checkpoint
        may_be_refused = effect.condition is not _OWN
        self.unconfirmed += may_be_refused
        is_refused = await self._execution.record(checkpoint, change)
        self.unconfirmed -= may_be_refused
        if is_refused:
            self._execution.history.withdraw(checkpoint)
            call.checkpoint = before
            return None
        effect.condition = _OWN
        self.writes[call.operation.name] += 1
        return checkpoint

    def _change(self, call: "StepCall", checkpoint: Checkpoint, is_attempt: bool) -> LedgerChange:
        claim, effect = self._execution.claim, call.operation.effect
        undoes = undone_identity = None
        if target := effect.target:
            undoes = target.key
            if is_attempt and checkpoint.status == SUCCESS:
                undone_identity = target.identity
                self.targets.note_undone(target)
        is_described = effect.condition is not _OWN  # its own entry has all that already
        return _new_change(
            claim.run,
            claim.token,
            checkpoint.seq,
            claim.root,
            claim.lineage,
            effect.condition,
            effect.entry_identity,
            effect.key,
            _STATES[checkpoint.status],
            effect.revision,
            is_attempt=is_attempt,
            undoes=undoes,
            undone_identity=undone_identity,
            call=call_number(call.id) if is_described else None,
            step=call.operation.name if is_described else None,
            digest=call.digest if is_described else None,
            arguments=effect.arguments if is_described else None,
            once_per=effect.once_per if is_described else None,
            identity_values=effect.identity_values if is_described else None,
        )

    # Claims that change with no checkpoint. Replay makes these again, so a crash loses none.

    def release(self, call: "StepCall") -> None:
        """The workflow has stopped waiting for this call, so it never receives the result."""
        execution = self._execution

        async def release() -> None:
            # A transaction has no entry until it commits.
            await execution.tasks.until_recorded(call)
            seq = call.checkpoint.seq if call.checkpoint else 0
            await execution.host.ledger.release(execution.claim.lineage, call_number(call.id), seq)

        self.update(release())

    def claim(self, call: "StepCall", recorded: Checkpoint) -> None:
        """The call has taken a result that an operator supplied, or that lay beyond the cut."""

        async def claim() -> None:
            call.operation.effect.aim_at(None, call, Condition.AS_READ)
            await self._execution.host.ledger.claim(
                self._change(call, recorded, False)._replace(call=call_number(recorded.call))
            )

        self.update(claim())

    def update(self, updating: Coroutine[Any, Any, None]) -> None:
        """No effect begins and no child starts until this is done."""
        if self._execution.claim.is_branch:
            return updating.close()
        task = asyncio.Task(updating, loop=self._execution.host.loop, context=Context())
        self.is_untouched = False
        self._updates.add(task)
        task.add_done_callback(self._updates.discard)
        return self._execution.work.wait_for(task)

    @property
    def is_busy(self) -> bool:
        return bool(self._updates)

    async def settled(self) -> None:
        while self._updates:
            await asyncio.wait(self._updates)

    def close(self) -> None:
        for task in self._updates:
            task.cancel()
        vars(self).pop("targets", None)


def _reused(call: "StepCall", entry: Entry) -> Checkpoint:
    call.is_attempting = False
    checkpoint = call.next_checkpoint(SUCCESS, entry.result)
    return checkpoint._replace(is_reused=True, digest=None if entry.is_supplied else checkpoint.digest)


def _error(call: "StepCall", effect: Effect, action: Action, entry: Entry, allowed: list[str]) -> ForkflowError:
    if action is Action.OTHER_ARGUMENTS:
        may_trust = bool(effect.once_per) or entry.digest == call.digest
        return stops.other_arguments(call.id, entry, effect.arguments, may_trust=may_trust)
    if action is Action.UNCLAIMED and (entry.state == EffectState.DONE or entry.ruling):
        failed = call.execution.history.last_failure()
        return stops.unclaimed_effect(call.id, entry, effect.arguments, effect.unreadable, allowed, failed)
    return stops.others_doubt(entry.step, entry.workflow_id)
