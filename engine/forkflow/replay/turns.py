"""Gives a workflow's concurrent branches one event at a time, in recorded order."""

import asyncio
import heapq
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context
from itertools import count

# A task that spins on sleep(0) never blocks, and mustn't hold up the result that it is waiting for.
_PATIENCE = 200


class Turns:
    """Releases the earliest event on offer whenever every task of the workflow is blocked.

    The first run and each replay follow this one rule, so every race has the same winner. It can't
    hang on a checkpoint that the code no longer asks for, since only those asked for are offered.
    """

    __slots__ = ("_held", "_is_due", "_offers", "_spins", "_tiebreak", "is_open", "last", "latest", "stirred")

    def __init__(self) -> None:
        self.stirred = False  # set by the loop hooks when the workflow has a callback waiting to run
        self.is_open = True
        self.last = 0  # the position of the event that the workflow is reacting to
        self.latest = 0  # the highest position that it has seen
        self._offers: list[tuple[float, int, Callable[[], object]]] = []
        self._tiebreak = count()
        self._held: tuple[int, ...] = ()
        self._is_due = False
        self._spins = 0

    def offer(self, position: float, release: Callable[[], object]) -> None:
        heapq.heappush(self._offers, (position, next(self._tiebreak), release))
        if not self._is_due:
            self._look_again()

    @contextmanager
    def holding(self, position: int) -> Iterator[None]:
        """Keep later events back while a checkpoint is committed outside the writer's order."""
        self._held += (position,)
        try:
            yield
        finally:
            self._held = tuple(held for held in self._held if held != position)
            if not self._is_due:
                self._look_again()

    def forget(self) -> None:
        self._offers.clear()

    def saw(self, position: int) -> None:
        self.last = position
        if position > self.latest:
            self.latest = position

    def _look_again(self) -> None:
        # Callbacks run in order, so if none is added before this one runs, every task is blocked.
        self._is_due, self.stirred = True, False
        asyncio.get_running_loop().call_soon(self._release, context=Context())

    def _release(self) -> None:
        self._is_due = False
        self._spins += 1
        if self._spins > _PATIENCE:
            self.stirred = False
        while self._has_next() and not self.stirred:
            self._spins = 0
            heapq.heappop(self._offers)[2]()
        if self._has_next():
            self._look_again()

    def _has_next(self) -> bool:
        return self.is_open and bool(self._offers) and not (self._held and min(self._held) < self._offers[0][0])
