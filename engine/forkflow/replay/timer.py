"""An asyncio timer set by a workflow's own code: a sleep, or the deadline of `wait_for` or `timeout`.

Its firing is checkpointed and takes its turn like a step's result. So a race between a step and a
timeout ends the same way on replay, and replay doesn't wait for it again. The deadline of one that
stays pending is recorded, so it survives a restart and the workflow can be unloaded meanwhile.
"""

import asyncio
from collections.abc import Callable
from contextvars import Context
from typing import Any

from forkflow.model.checkpoint import DEADLINE, NOTE, TIMER, Checkpoint
from forkflow.replay.asyncio_internals import ends_a_sleep
from forkflow.replay.task import WorkflowTask

_SAVE_AFTER_SECONDS = 0.5  # most timeouts are cancelled sooner, and so cost no write


class LoopTime:
    """`loop.time()` as a workflow sees it. It stands still while its code runs, or a deadline could pass unrecorded."""

    def __init__(self) -> None:
        self._skipped = 0.0  # by timers that replay didn't wait for
        self._reading: float | None = None  # in this turn of the loop

    def read(self, plain_time: Callable[[], float]) -> float:
        if self._reading is None:
            self._reading = plain_time() + self._skipped
            asyncio.get_running_loop().call_soon(self.skip, 0.0, context=Context())
        return self._reading

    def skip(self, seconds: float) -> None:
        """From now on, be at least this far ahead."""
        self._skipped, self._reading = max(self._skipped, seconds), None


class Timer:
    """Has the methods of asyncio.TimerHandle."""

    def __init__(
        self,
        task: WorkflowTask,
        when: float,
        callback: Callable[..., object],
        args: tuple[Any, ...],
        context: Context,
    ) -> None:
        self._execution = execution = task.execution
        self._loop = asyncio.get_running_loop()
        self._when, self._callback, self._args, self._context = when, callback, args, context
        self._is_pending, self._is_cancelled = True, False
        self._handle: asyncio.Handle | None = None
        execution.work.timer_began()

        # Named by the step before it, so that a timer added elsewhere in a later version doesn't take its place.
        self.is_sleep = ends_a_sleep(callback)
        kind = "sleep" if self.is_sleep else "timeout"
        _, step, occurrence = task.last_call or ("", "", 0)
        self._call = task.identify(f"\t{kind} after {step} {occurrence}")
        saved = execution.history.notes.get(self._call) if execution.turns.is_open else None
        now, delay = execution.host.clock.earliest(), when - self._loop.time()
        self.deadline = float(saved.value or 0) if saved else now + delay  # by the database's clock
        self.has_expired, self._is_saved = False, saved is not None
        self._timers = execution.timers
        self._timers.pending[self] = None
        if execution.turns.is_open and (fired := execution.history.unused.pop(self._call, None)):
            self.has_expired = True
            self._offer(fired)
        elif saved and self.deadline <= now:
            self._timers.add_overdue(self)
        elif (delay := self.deadline - now if saved else delay) > _SAVE_AFTER_SECONDS:
            self._handle = Context().run(self._loop.call_later, 0 if saved else _SAVE_AFTER_SECONDS, self._wait_on)
        else:
            self._handle = Context().run(self._loop.call_later, max(delay, 0), self.expire)

    def save(self) -> None:
        execution = self._execution
        if execution.is_open and not (self._is_saved or self.has_expired):
            self._is_saved, seq = True, execution.history.take_seq()
            execution.record(
                Checkpoint(seq, *self._call, NOTE, False, 0, None, None, DEADLINE, value=repr(self.deadline))
            )

    def _wait_on(self) -> None:
        execution = self._execution
        self._handle = self._loop.call_later(max(self.deadline - execution.host.clock.earliest(), 0), self.expire)
        if execution.is_open:
            self.save()
            execution.waits.consider_unloading()

    def when(self) -> float:
        return self._when

    def cancelled(self) -> bool:
        return self._is_cancelled

    def cancel(self) -> None:
        self._is_cancelled = True
        if self._handle:
            self._handle.cancel()
        self._settle()

    def _settle(self) -> bool:
        was_pending, self._is_pending = self._is_pending, False
        if was_pending:
            self._timers.forget(self)
            self._execution.work.timer_ended()
        return was_pending

    def expire(self) -> None:
        execution = self._execution
        if execution.is_closed:  # in a `finally` block that is unwinding
            self._fire()
        elif execution.is_open and not self.has_expired and execution.count_call():
            self.has_expired = True
            fired = Checkpoint(execution.history.take_seq(), *self._call, TIMER, False, 0, None, None)
            execution.record(fired).add_done_callback(lambda _: self._offer(fired))

    def _offer(self, fired: Checkpoint) -> None:
        def release() -> None:
            if self._fire():
                self._execution.turns.saw(fired.seq)
                self._execution.blame.last_timer = fired.seq

        self._execution.turns.offer(fired.seq, release)

    def _fire(self) -> bool:
        if not self._settle():
            return False
        # anyio checks the clock when a deadline fires, so the workflow's clock must have reached it.
        self._execution.loop_time.skip(self._when - self._loop.time() + 1e-6)
        self._handle = self._loop.call_soon(self._callback, *self._args, context=self._context)
        return True
