"""One claim of a workflow, from the first replayed checkpoint to the outcome."""

import asyncio
import sys
from collections.abc import Coroutine, Sequence
from contextvars import Context
from functools import cached_property, partial
from math import inf
from typing import Any, NoReturn

from forkflow.errors import ForkflowError, LimitExceeded, MissingKey, WorkflowCancelled
from forkflow.limits import FORK_MARK, MAX_HISTORY_BYTES, MAX_STEPS
from forkflow.log import logger
from forkflow.model.checkpoint import (
    CANCELLED,
    CONTINUED,
    ERROR,
    RELEASED,
    STOP,
    SUCCESS,
    TIMED_OUT,
    WAITING,
    Checkpoint,
    Claim,
    Outcome,
    Verdict,
    describe,
    weight,
)
from forkflow.model.exposed import Exposed
from forkflow.model.ledger import LedgerChange
from forkflow.model.scope import scope
from forkflow.model.workflow import Workflow
from forkflow.replay.blame import Blame, Ending
from forkflow.replay.cancelled_children import CancelledChildren
from forkflow.replay.exposure import encrypt_now
from forkflow.replay.history import History
from forkflow.replay.holding import note_held
from forkflow.replay.host import Host
from forkflow.replay.ledger import ExecutionLedger
from forkflow.replay.life_cycle import LifeCycle, Phase
from forkflow.replay.step_call import StepCall
from forkflow.replay.stopping import Stopping
from forkflow.replay.strictness import Strictness
from forkflow.replay.task import WorkflowTask
from forkflow.replay.timer import LoopTime
from forkflow.replay.timers import Timers
from forkflow.replay.waits import HOLD, Waits
from forkflow.tuples import constructor
from forkflow.values.causes import cause_of
from forkflow.values.digest import digest_without_floats
from forkflow.values.encryption import encrypts_all, seal
from forkflow.values.exceptions import dump_exception
from forkflow.values.record import made_up_fields
from forkflow.values.remnants import stop_workflow
from forkflow.values.salts import SaltNeeded, stored_salt

_KEY_PAUSE_SECONDS = 5.0
_new_outcome = constructor(Outcome)
_PARTS = {
    "waits",
    "strictness",
    "ledger",
    "blame",
    "timers",
    "stopping",
    "cancelled_children",
    "_context",
    "_body",
    "_unwinding",
}


class Execution(LifeCycle):
    """Its parts each own their state. Other modules call them, and assign nothing here but the attributes."""

    # Most workflows never change these, so an instance gets them only when it does.
    is_strict = True
    salt: str | None = None  # see values/salts.py
    inline_statuses: tuple[str, ...] = (SUCCESS, ERROR)  # a lone call with such a checkpoint needs no task
    has_overdue_timers = False
    stopping: Stopping | None = None  # once it is cancelled or has timed out
    cancelled_children: CancelledChildren | None = None  # once its own code has cancelled one
    failed_children: Sequence[str] = ()  # whose errors ended it; known once it has concluded
    error_type: type[BaseException] | None = None  # once it has concluded
    last_write: "asyncio.Future[bool | None] | None" = None
    _is_outline_sure = True
    _deadline: asyncio.TimerHandle | None = None

    def __init__(self, workflow: Workflow[..., Any], claim: Claim, host: Host) -> None:
        super().__init__(host)
        self.workflow, self.claim = workflow, claim
        self._calls = 0
        self._outer_exception: BaseException | None = None
        self.history = History(claim)

    @property
    def first_id(self) -> str:
        return self.claim.id.partition(FORK_MARK)[0]

    @cached_property
    def attributes(self) -> str | None:
        """As of its claim, or of its latest change to them. Steps, logs and children get these."""
        return self.claim.attributes

    @cached_property
    def replayed_attributes(self) -> str | None:
        """Those that it began with, as its own code has changed them. That code sees only these."""
        return self.claim.first_attributes or self.claim.attributes

    @cached_property
    def waits(self) -> Waits:
        return Waits(self)

    @cached_property
    def strictness(self) -> Strictness:
        return Strictness(self)

    @cached_property
    def ledger(self) -> ExecutionLedger:
        return ExecutionLedger(self)

    @cached_property
    def blame(self) -> Blame:
        return Blame()

    @cached_property
    def loop_time(self) -> LoopTime:
        return LoopTime()

    @cached_property
    def timers(self) -> Timers:
        return Timers(self)

    # What the worker may ask

    def start(self, context: Context) -> None:
        """The host hears when it is over, and then calls `conclude`."""
        loop, self._context = self.host.loop, context
        self._body = asyncio.Task(self._run_body(), loop=loop, name="workflow", context=context)
        if self.claim.stop_reason:
            self.stop(self.claim.stop_reason)
        elif self.claim.deadline is not None:
            if (time_left := self.claim.deadline - self.host.clock.earliest()) > 0:
                self._deadline = loop.call_later(time_left, self.stop, TIMED_OUT)
            else:
                self.stop(TIMED_OUT)

    def stop(self, reason: str) -> None:
        """Cancel the workflow's code, and let it clean up."""
        if self.stopping:
            self.stopping.reason = CANCELLED if reason == CANCELLED else self.stopping.reason
        elif self.is_open:
            self.stopping = Stopping(self, reason)
            if self._context.get(scope):  # otherwise its history isn't loaded yet
                Context().run(self.stopping.begin, None)
            if self.cancelled_children and self.cancelled_children.is_body_over:
                self.cancel_body()

    def drain(self) -> None:
        """Give the workflow back once its steps in flight are saved."""
        if self.is_open:
            self.timers.save()
            self._enter(Phase.DRAINING)
        self._close_when_saved()

    def interrupt(self, error: ForkflowError | None = None, step: str | None = None) -> None:
        """Stop now, cancelling the steps in flight. Without an error, the workflow is given back."""
        if error:
            self._decide(Ending(ERROR, error=error, step=step, verdict=Verdict()))
        self._close()

    def conclude(self) -> Outcome:
        outcome = self._outcome()
        if isinstance(self.ending, Ending) and self.ending.error is not None:
            self.error_type, self.ending = type(self.ending.error), self.ending._replace(error=None)
        parts = vars(self)
        if "ledger" in parts:
            self.ledger.close()
        # These refer back here, and a cycle would stay until the garbage collector came by.
        for part in _PARTS & parts.keys():
            del parts[part]
        self.tasks.forget()
        self.turns.forget()
        self.work.on_change = ()
        return outcome

    # What steps, tasks and timers use

    def perform(self, call: StepCall) -> Coroutine[Any, Any, Checkpoint]:
        is_held = call.operation.name == self.claim.hold_before and (call.checkpoint is None or call.operation.once)
        if is_held or self.stopping or self.has_overdue_timers or self.cancelled_children:
            return self._perform_when_released(call, is_held)
        return call.operation.perform(call)

    def calls_under_way(self) -> list[StepCall]:
        inline = self._context.get(scope)
        return [*self.tasks.calls, inline] if isinstance(inline, StepCall) else self.tasks.calls

    def cancel_body(self) -> None:
        if isinstance(inline := self._context.get(scope), StepCall):
            inline.cancel()  # or a step that swallowed the cancellation would hide it from the workflow
        if self._body:
            self._body.cancel()

    def being_handled(self, task: WorkflowTask) -> BaseException | None:
        """The exception whose `except` or `finally` block is running."""
        error = sys.exception()
        return task.handling if error is self._outer_exception else error

    def count_call(self, is_replayed: bool = False) -> bool:
        self._calls += 1
        if self._calls <= MAX_STEPS and (is_replayed or self.history.characters <= MAX_HISTORY_BYTES):
            return True
        limit = f"{MAX_STEPS:,} steps" if self._calls > MAX_STEPS else f"{MAX_HISTORY_BYTES // 2**20} MiB of results"
        return self._halt_at(limit)

    def count_item(self, is_replayed: bool = False) -> bool:
        """A stream's item is no step, but it takes memory as one does."""
        if is_replayed or weight(len(self.history.outline), self.history.characters) <= MAX_HISTORY_BYTES:
            return True
        return self._halt_at(f"{MAX_HISTORY_BYTES // 2**20} MiB of results and stream items")

    def _halt_at(self, limit: str) -> bool:
        advice = "Split the work between several workflows, or go on with continue_as."
        self.halt(LimitExceeded(f"Workflow {self.claim.id!r} is past the limit of {limit}. {advice}"))
        return False

    def plainly_fits(self, call: StepCall, recorded: Checkpoint) -> bool:
        is_special = recorded.once and (recorded.is_beyond_cut or recorded.seq < self.claim.input_since)
        return recorded.digest == call.digest and not is_special

    async def check_fit(self, call: StepCall, recorded: Checkpoint) -> None:
        """Never returns if the call isn't the recorded one."""
        if mismatch := call.operation.mismatch(call, recorded):
            with self.work.in_flight:
                self.strictness.halt(mismatch, recorded)  # at once, or a timeout could cancel this call and go on
                await call.operation.explain(mismatch, call, recorded)
            await self.wait_until_cancelled()

    async def turn(self, seq: float) -> None:
        """Return once every task is blocked, and has had all the results before this one."""
        if self.work.has_company:
            has_come = asyncio.Event()
            self.turns.offer(seq, has_come.set)
            await has_come.wait()

    async def until_blocked(self) -> None:
        while self.work.has_company:
            in_turn: asyncio.Future[bool] = self.host.loop.create_future()
            self.turns.offer(inf, partial(self._tell_whether_blocked, in_turn))
            # In its turn a new call may not have begun yet, and afterwards a result may be waiting for its own.
            if await in_turn and self.work.is_blocked:
                return
            if not self.work.is_blocked:
                await self.work.next_blocked()

    def _tell_whether_blocked(self, answer: "asyncio.Future[bool]") -> None:
        if not answer.done():
            answer.set_result(self.work.is_blocked)

    def record(self, checkpoint: Checkpoint, change: LedgerChange | None = None) -> "asyncio.Future[bool | None]":
        """Resolves on commit. It resolves to True instead if the ledger refused the change."""
        self.history.append(checkpoint)
        committed = self.last_write = self.host.write(self.claim.run, self.claim.token, checkpoint, change)
        return committed

    def halt(self, error: BaseException, at: Checkpoint | None = None, *, mismatched: bool = False) -> None:
        """Fail the workflow with an error that its code can't catch."""
        if isinstance(error, SaltNeeded):
            self.workflow.passes_secrets = True
            self._give_back(RELEASED)
            return
        if isinstance(error, MissingKey) and self.host.worker:
            self._wait_for_key()
            return
        seqs = (at.seq,) if at else ()
        verdict = Verdict(mismatched=seqs) if mismatched else Verdict(fatal=seqs)
        ending = Ending(ERROR, error=error, step=at.name if at else None, verdict=verdict)
        if at and at.spawn_id and at.topic and at.status == ERROR and not mismatched:
            self.failed_children = [*self.failed_children, at.topic]
        if self.phase is Phase.ENDING and self.ending.status in (SUCCESS, CONTINUED):
            self.ending = ending  # a `once` step that it left running has ended badly
        self._decide(ending)
        self._close_when_saved()

    def _wait_for_key(self) -> None:
        if self.is_open or self.phase is Phase.DRAINING:
            logger().warning(
                "FORKFLOW_KEYS lacks a key that the workflow needs, so it waits", workflow_id=self.claim.id
            )
            self._give_back(Outcome(WAITING, wake_at=self.host.clock.latest() + _KEY_PAUSE_SECONDS))

    async def continue_as(self, workflow: str, input: str) -> NoReturn:
        """End as a return would. The outcome has the next input as its result, and the workflow as its step."""
        if self.cancelled_children and self.turns.is_open:
            await self.cancelled_children.wait()
        if self.turns.is_open:
            self._check_all_awaited()
            if self.history.unused and self.is_strict:
                await self.strictness.check_end()
            self.tasks.cancel_calls()
            self._decide(Ending(CONTINUED, input, step=workflow))
            if self.last_write and self.host.worker:  # or it might land in the next history
                self.work.wait_for(self.last_write)
            self._close_when_saved()
        await self.wait_until_cancelled()

    def stop_before(self, call: StepCall) -> None:
        stopped = WorkflowCancelled(f"Branch {self.claim.id!r} stopped before {describe(call.id)}, a once step.")
        self._decide(Ending(CANCELLED, error=stopped, verdict=Verdict()))
        self._close_when_saved()

    # Running

    async def _run_body(self) -> None:
        if not self.is_open:
            return
        while (stored_input := self.claim.input) is None:
            self.claim = await self.host.load(self)
            self.history = History(self.claim)
        if self.workflow.passes_secrets and self.host.worker:
            self.salt = await self.host.salt(self.claim.root)
        if self.salt:
            stored_salt.set(self.salt)
        if self.workflow.inputs.has_secrets:
            await encrypt_now(self, Exposed(self.claim, self.workflow.inputs, stored_input))
        self._outer_exception = sys.exception()
        if marker := self.history.notes.get(STOP):
            self.stopping = self.stopping or Stopping(self, marker.value or CANCELLED)
        if self.stopping:
            self.stopping.begin(marker)
        scope.set(WorkflowTask(self))
        made_up_fields.set({})
        stop_workflow.set(self.halt)
        try:
            try:
                value = await self.workflow.invoke(stored_input)
            finally:
                if self.cancelled_children:
                    await self.cancelled_children.wait_at_the_end()
            result = self.workflow.results.checked_dump(value)
            self._check_all_awaited()
            if self.history.unused and self.is_strict:
                await self.strictness.check_end()
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            self._decide(Ending(ERROR, error=error))
        else:
            self.tasks.cancel_calls()  # as at the end of asyncio.run
            self._decide(Ending(SUCCESS, seal(result) if encrypts_all() else result))
        if self._unwinding or self.work.has_company or self.work.is_in_flight or self.tasks.has_steps:
            self._close_when_saved()
        else:  # nothing is left to unwind
            scope.set(None)
            self._enter(Phase.CLOSED)
            self._tell_host()

    def _check_all_awaited(self) -> None:
        if call := self.tasks.never_awaited():  # outside a workflow it needs no await, so this slip is easy
            raise ForkflowError(f"The workflow called {describe(call.id)} and never awaited it, so it didn't run.")

    async def _perform_when_released(self, call: StepCall, is_held: bool) -> Checkpoint:
        if not call.is_attempting:  # an effect in doubt is settled first
            if self.cancelled_children and call.checkpoint is None:
                await self.cancelled_children.wait()
            if self.stopping:
                await self.stopping.hold_back()
            if self.has_overdue_timers and not (call.checkpoint and call.checkpoint.status == WAITING):
                await self.timers.fire_before(inf)
        if is_held:
            note_held(call)
        while is_held and self.waits.is_held:
            await self.waits.wait(subject=HOLD)
        return await call.operation.perform(call)

    # Ending

    def _close(self) -> None:
        if not self.is_closed and "ledger" in vars(self) and self.ledger.unconfirmed:
            self._is_outline_sure = False
        super()._close()

    def _on_closed(self) -> None:
        self.host.lingering.discard(self)
        if self._deadline:
            self._deadline.cancel()

    def _on_over(self) -> None:
        self.host.is_over(self)

    def _outcome(self) -> Outcome:
        is_heavy = self.history.is_heavy or None
        reason = self.stopping.reason if self.stopping else None
        if isinstance(self.ending, Outcome):
            return self.ending._replace(is_heavy=is_heavy, stop_reason=reason)
        if self.stopping:
            self.ending = self.stopping.ending(self.ending)
        status, result, error, step, verdict = self.ending
        stored_error = blame = None
        if error is not None:
            found, first, children = self.blame.verdict(None if verdict else error, self.turns.latest)
            self.failed_children = [*self.failed_children, *children]
            if verdict:
                found = verdict._replace(fatal=tuple(sorted({*verdict.fatal, *found.fatal})))
            blame, step = found.dump(), step or (first.name if first else None)
            origin = self.blame.checkpoint_of(error)
            stored_error = origin.value if origin and origin.status == ERROR else dump_exception(error)
        is_known = self.claim.input is not None and self._is_outline_sure  # else a fork reads this history by itself
        shape = digest_without_floats([self.history.outline, blame, step]) if is_known else None
        is_failure = status == ERROR or (self.stopping and self.stopping.has_failed)
        cause = cause_of(stored_error, step, self.claim.id) if stored_error and is_failure else None
        return _new_outcome(
            status, result, stored_error, step, blame, shape, cause, is_heavy=is_heavy, stop_reason=reason
        )
