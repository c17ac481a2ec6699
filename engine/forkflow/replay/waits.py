"""The one way to wait: for a time, a message or a child. An execution that only waits is unloaded."""

import asyncio
from collections import Counter, defaultdict, deque
from contextvars import Context
from math import inf
from typing import TYPE_CHECKING, NamedTuple

from forkflow.model.checkpoint import WAITING, Outcome

if TYPE_CHECKING:
    from forkflow.replay.execution import Execution

# Unloading costs a replay. So an execution first stays for a few times as long as that would take,
# which keeps the total linear when events come one after another.
_LINGER_SECONDS = 0.05
_LINGER_PER_CHECKPOINT = 0.0003
_WAKE_DELAY_PER_CHECKPOINT = 0.0005
_SMALL_HISTORY = 100
_SHORT_SLEEP_SECONDS = 0.5
_JOINED_POLL_SECONDS = 5.0  # a workflow that isn't our child doesn't wake us

HOLD = ("hold", "")  # the subject of a wait at a recovery's hold_before


class Message(NamedTuple):
    number: int
    value: str
    sent_at: float = 0.0


class ChildEnd(NamedTuple):
    status: str | None  # None if there is no such workflow
    result: str | None
    error: str | None
    ended_at: float


class Messages:
    """The messages of one topic that have been fetched and not yet received."""

    def __init__(self) -> None:
        self.unread: deque[Message] = deque()
        self.cursor = 0
        self.received: Counter[int] = Counter()  # by the checkpoints that were loaded
        self.last_received = 0

    def received_beyond_cursor(self) -> list[int]:
        if self.cursor >= self.last_received:
            return []
        return sorted(number for number, count in self.received.items() if count and number > self.cursor)

    def add(self, message: Message) -> None:
        self.unread.append(message)
        self.cursor = message.number

    def give_back(self, number: int, value: str) -> None:
        if self.received[number]:  # on replay, where a later checkpoint may have received it again
            self.received[number] -= 1
        if not self.received[number] and number <= self.cursor:
            self.unread = deque(sorted([*self.unread, Message(number, value)]))


class Waits:
    def __init__(self, execution: "Execution") -> None:
        self.execution = execution
        self.topics: defaultdict[str, Messages] = defaultdict(Messages)
        for topic, number in execution.history.received:
            self.topics[topic].received[number] += 1
            self.topics[topic].last_received = max(self.topics[topic].last_received, number)
        self.ended: dict[str, ChildEnd] = {}
        self.signals_seen = -1
        self.has_joined_workflows = False
        self.is_held = True
        self._loop = asyncio.get_running_loop()
        self._deadlines: dict[asyncio.Future[None], float] = {}
        self._subjects: defaultdict[tuple[str, str], dict[asyncio.Future[None], None]] = defaultdict(dict)
        self._new: dict[asyncio.Future[None], None] = {}  # not yet looked for
        self._timers: dict[asyncio.Future[None], asyncio.TimerHandle] = {}
        self._unload_timer: asyncio.TimerHandle | None = None
        self._is_considering = False
        execution.work.on_change += (self.consider_unloading,)

    async def wait(self, deadline: float = inf, subject: tuple[str, str] | None = None) -> None:
        """Return at `deadline`, or on news of `subject`. That is looked for first, even if the deadline has passed."""
        waiter: asyncio.Future[None] = self._loop.create_future()
        self._deadlines[waiter] = deadline
        if subject:
            self._subjects[subject][waiter] = self._new[waiter] = None
            self.execution.host.look(self)
        else:
            self._arm(waiter)
        self.execution.work.wait_began()
        try:
            await waiter
        finally:
            self.execution.work.wait_ended()
            del self._deadlines[waiter]
            self._new.pop(waiter, None)
            if timer := self._timers.pop(waiter, None):
                timer.cancel()
            if subject:
                del self._subjects[subject][waiter]
                if not self._subjects[subject]:
                    del self._subjects[subject]
            self.stop_lingering()

    @property
    def wants_news(self) -> bool:
        return bool(self._subjects)

    def wanted(self, kind: str) -> list[str]:
        return [name for each, name in self._subjects if each == kind]

    def receivers(self, topic: str) -> int:
        return len(self._subjects.get(("message", topic), ()))

    def sleeps_ending_by(self, moment: float) -> int:
        return sum(deadline <= moment for deadline in self._deadlines.values())

    def has_news_by(self, moment: float) -> bool:
        return bool(self._new or any(waiter.done() or due <= moment for waiter, due in self._deadlines.items()))

    def unlooked(self) -> list[asyncio.Future[None]]:
        return list(self._new)

    def looked(self, waiters: list[asyncio.Future[None]], signals: int, is_held: bool) -> None:
        """The worker has fetched the news for these waiters, and for all earlier ones, as of `signals`."""
        self.signals_seen, self.is_held = signals, is_held
        if not is_held:
            self.wake(HOLD)
        for topic in self.wanted("message"):
            self.wake(("message", topic), len(self.topics[topic].unread))
        for waiter in waiters:
            if waiter in self._new:
                del self._new[waiter]
                self._arm(waiter)
        if self.execution.has_overdue_timers and self.execution.is_open:
            self.execution.timers.consider_firing()
        self.consider_unloading()

    def wake(self, subject: tuple[str, str], count: float = inf) -> None:
        for index, waiter in enumerate(self._subjects.get(subject, ())):
            if index >= count:
                break
            _resolve(waiter)

    def _arm(self, waiter: "asyncio.Future[None]") -> None:
        if (deadline := self._deadlines[waiter]) < inf:
            delay = max(deadline - self.execution.host.clock.earliest(), 0)
            self._timers[waiter] = Context().run(self._loop.call_later, delay, _resolve, waiter)

    # Unloading

    def consider_unloading(self) -> None:
        if not self._is_considering and self.execution.is_open and (self._deadlines or self.execution.timers.pending):
            self._is_considering = True
            self.execution.turns.offer(inf, self._linger_if_idle)

    def stop_lingering(self) -> None:
        if self._unload_timer:
            self._unload_timer.cancel()
            self._unload_timer = None
            self.execution.host.lingering.discard(self.execution)

    def _is_idle(self) -> bool:
        execution, timers = self.execution, self.execution.timers
        if execution.stopping and not execution.stopping.raised_at:
            return False
        has_news_due = self.has_news_by(-inf) or timers.is_firing or timers.soonest <= execution.host.clock.earliest()
        return bool(self._deadlines or timers.pending) and execution.work.is_idle and not has_news_due

    def _soonest(self) -> float:
        return min([*self._deadlines.values(), self.execution.timers.soonest])

    def _linger_if_idle(self) -> None:
        """Runs when every task is blocked and no result is waiting for its turn."""
        self._is_considering = False
        if self._unload_timer or not self._is_idle():
            return
        execution, host = self.execution, self.execution.host
        linger = _LINGER_SECONDS + _LINGER_PER_CHECKPOINT * len(execution.history.outline)
        soonest = self._soonest() - host.clock.earliest()
        if soonest < max(linger, _SHORT_SLEEP_SECONDS):
            linger = soonest + 1
        elif not self._subjects.keys() - {HOLD}:
            linger = 0
        if linger and (host.has_room_to_linger() or soonest <= 0):
            host.lingering.add(execution)
            self._unload_timer = self._loop.call_later(linger, execution.turns.offer, inf, self._unload)
        else:
            self._unload(at_once=True)

    def _unload(self, *, at_once: bool = False) -> None:
        was_idle_throughout = at_once or self._unload_timer is not None
        self.stop_lingering()
        if not was_idle_throughout or not self._is_idle():
            return
        execution = self.execution
        poll_at = execution.host.clock.earliest() + _JOINED_POLL_SECONDS if self.has_joined_workflows else inf
        wake_at = min(self._soonest(), poll_at)
        execution.timers.save()
        execution.unload(
            Outcome(
                WAITING,
                wake_at=wake_at if wake_at < inf else None,
                signals_seen=self.signals_seen if self._subjects else None,
                wake_delay=_WAKE_DELAY_PER_CHECKPOINT * max(len(execution.history.outline) - _SMALL_HISTORY, 0),
            )
        )


def _resolve(waiter: "asyncio.Future[None]") -> None:
    if not waiter.done():
        waiter.set_result(None)
