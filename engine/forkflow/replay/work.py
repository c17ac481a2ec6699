"""Counts what an execution has under way. No other module changes a count, or works out what they add up to."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class Work:
    __slots__ = (
        "_calls",
        "_has_become_blocked",
        "_held",
        "_in_flight",
        "_tasks",
        "_timers",
        "_waits",
        "has_company",
        "on_change",
    )

    def __init__(self) -> None:
        self._tasks = 0  # besides the workflow's first
        self._timers = 0
        self._calls = 0  # that have no final checkpoint yet
        self._waits = 0  # those calls that are waiting, as for a time or a message
        self._held = 0  # those that are waiting for all the others to be
        self._in_flight = 0  # attempts that are running, and writes that aren't committed
        self._has_become_blocked: asyncio.Event | None = None
        self.has_company = False  # whether a task or timer could race with the first task
        self.on_change: tuple[Callable[[], None], ...] = ()  # called when it may have become blocked or idle

    @property
    def is_in_flight(self) -> bool:
        return self._in_flight > 0

    @property
    def count_in_flight(self) -> int:
        return self._in_flight

    @property
    def is_blocked(self) -> bool:
        """Every call is waiting, so only time or news can move the workflow on."""
        return self._calls <= self._waits + self._held

    @property
    def is_waiting(self) -> bool:
        return self.is_blocked and bool(self._waits or self._timers)

    @property
    def is_idle(self) -> bool:
        """Nothing would be lost by unloading it."""
        return self.is_blocked and not (self._in_flight or self._held)

    def task_began(self) -> None:
        self._tasks += 1
        self.has_company = True

    def task_ended(self) -> None:
        self._tasks -= 1
        self.has_company = bool(self._tasks or self._timers)

    def timer_began(self) -> None:
        self._timers += 1
        self.has_company = True

    def timer_ended(self) -> None:
        self._timers -= 1
        self.has_company = bool(self._tasks or self._timers)
        self._changed()

    def call_began(self) -> None:
        self._calls += 1

    def call_ended(self) -> None:
        self._calls -= 1
        if self.on_change:
            self._changed()

    def wait_began(self) -> None:
        self._waits += 1
        self._changed()

    def wait_ended(self) -> None:
        self._waits -= 1

    @contextmanager
    def holding_back(self) -> Iterator[None]:
        self._held += 1
        self._changed()
        try:
            yield
        finally:
            self._held -= 1

    @property
    def in_flight(self) -> "Work":
        """During `with work.in_flight:` the execution neither ends nor is unloaded."""
        return self

    def __enter__(self) -> None:
        self._in_flight += 1

    def __exit__(self, *_: object) -> None:
        self._in_flight -= 1
        if self.on_change:
            self._changed()

    def wait_for(self, future: "asyncio.Future[Any]") -> None:
        """Count it as in flight until it is done."""
        self.__enter__()
        future.add_done_callback(self.__exit__)

    async def next_blocked(self) -> None:
        """Return when it has become blocked."""
        if self._has_become_blocked is None:
            self._has_become_blocked = asyncio.Event()
            self.on_change += (self._notice_blocked,)
        self._has_become_blocked.clear()
        await self._has_become_blocked.wait()

    def _notice_blocked(self) -> None:
        if self._has_become_blocked and self.is_blocked:
            self._has_become_blocked.set()

    def _changed(self) -> None:
        for listener in self.on_change:
            listener()
