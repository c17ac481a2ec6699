"""An asyncio timer set by a workflow's own code: a sleep, or the deadline of `wait_for` or `timeout`.

Its firing is checkpointed and takes its turn like a step's result. So a race between a step and a
timeout ends the same way on replay, and replay doesn't wait for it again.
"""

import asyncio
from collections.abc import Callable
from contextvars import Context
from typing import Any

from forkflow.replay.checkpoint import TIMER, Checkpoint
from forkflow.replay.scope import Branch


class Timer:
    """Has the methods of asyncio.TimerHandle."""

    def __init__(
        self,
        branch: Branch,
        when: float,
        callback: Callable[..., object],
        args: tuple[Any, ...],
        context: Context,
    ) -> None:
        self._execution = execution = branch.execution
        self._loop = asyncio.get_running_loop()
        self._when, self._callback, self._args, self._context = when, callback, args, context
        self._is_pending, self._is_cancelled = True, False
        self._handle: asyncio.TimerHandle | None = None
        execution.rivals += 1
        execution.timers += 1

        # Named by the step before it, so that a timer added elsewhere in a later version doesn't take its place.
        kind = "sleep" if getattr(callback, "__name__", "") == "_set_result_unless_cancelled" else "timeout"
        _, step, occurrence = branch.last_call or ("", "", 0)
        self._call = branch.identify(f"\t{kind} after {step} {occurrence}")
        if execution.turns.is_open and (fired := execution.history.unused.pop(self._call, None)):
            self._offer(fired)
        else:
            self._handle = Context().run(self._loop.call_later, max(when - self._loop.time(), 0), self._ring)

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
            self._execution.rivals -= 1
            self._execution.timers -= 1
            self._execution.may_be_idle()
        return was_pending

    def _ring(self) -> None:
        execution = self._execution
        if execution.is_closed:  # in a `finally` block that is unwinding
            self._fire()
        elif execution.ending is None and execution.count_call():
            fired = Checkpoint(execution.history.take_position(), *self._call, TIMER, False, 0, None, None)
            execution.record(fired).add_done_callback(lambda _: self._offer(fired))

    def _offer(self, fired: Checkpoint) -> None:
        def release() -> None:
            if self._fire():
                self._execution.turns.saw(fired.position)
                self._execution.blame.last_timer = fired.position

        self._execution.turns.offer(fired.position, release)

    def _fire(self) -> bool:
        if not self._settle():
            return False
        # anyio checks the clock when a deadline fires, so the workflow's clock must have reached it.
        self._execution.time_skipped = max(self._execution.time_skipped, self._when - self._loop.time() + 1e-6)
        self._execution.time_read = None
        self._loop.call_soon(self._callback, *self._args, context=self._context)
        return True
