"""The asyncio timers that one execution has pending."""

import asyncio
from math import inf
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from forkflow.replay.execution import Execution
    from forkflow.replay.timer import Timer


class Timers:
    """A timer is overdue if its deadline passed while no worker had the workflow. What came before it still wins."""

    def __init__(self, execution: "Execution") -> None:
        self._execution = execution
        self.pending: dict[Timer, None] = {}
        self._overdue: dict[Timer, None] = {}
        self._is_due = False

    @property
    def is_firing(self) -> bool:
        return any(timer.has_expired for timer in self.pending)

    @property
    def soonest(self) -> float:
        return min((timer.deadline for timer in self.pending), default=inf)

    def sleeps_ending_by(self, moment: float) -> int:
        return sum(timer.is_sleep and timer.deadline <= moment for timer in self.pending)

    def save(self) -> None:
        for timer in self.pending:
            timer.save()

    def forget(self, timer: "Timer") -> None:
        del self.pending[timer]
        self._overdue.pop(timer, None)
        if self._execution.is_open and self._execution in self._execution.host.lingering:
            self._execution.waits.stop_lingering()

    def add_overdue(self, timer: "Timer") -> None:
        work = self._execution.work
        self._overdue[timer] = None
        self._execution.has_overdue_timers = True
        if self.consider_firing not in work.on_change:
            work.on_change += (self.consider_firing,)
        self.consider_firing()

    async def fire_before(self, moment: float) -> bool:
        """Let those with an earlier deadline go first, which may cancel the caller. Returns whether there were any."""
        execution, has_waited = self._execution, False
        while self._first_before(moment):
            has_waited = True
            await execution.turn(execution.history.next_seq - 0.5)  # replay may yet cancel it
            if not execution.is_open:
                await execution.wait_until_cancelled()
            if timer := self._first_before(moment):
                timer.expire()
                await asyncio.wait([execution.last_write] if execution.last_write else [])
                has_fired = asyncio.Event()  # not through `turn`, which skips this once no timer is left
                execution.turns.offer(inf, has_fired.set)
                await has_fired.wait()
        return has_waited

    def consider_firing(self) -> None:
        if self._overdue and not self._is_due:
            self._is_due = True
            self._execution.turns.offer(inf, self._fire_if_blocked)

    def _fire_if_blocked(self) -> None:
        execution, self._is_due = self._execution, False
        timer = self._first_before(inf)
        if timer and execution.work.is_blocked and not execution.waits.has_news_by(timer.deadline):
            timer.expire()

    def _first_before(self, moment: float) -> "Timer | None":
        earlier = (timer for timer in self._overdue if timer.deadline < moment)
        return min(earlier, key=lambda timer: timer.deadline, default=None)
