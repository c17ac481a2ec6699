"""Gives a workflow's concurrent branches one event at a time, in recorded order."""

import asyncio
import heapq
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context
from typing import Any

from forkflow.replay.scope import Branch, scope

# A task that spins on sleep(0) never blocks, and mustn't hold up the result that it is waiting for.
_PATIENCE = 200


class _Lookout:
    """Stands in for the loop's `call_soon`, but only while some turn is due, since it slows every task down."""

    def __init__(self, loop: Any) -> None:
        self._loop, self._call_soon, self._turns_due = loop, loop.call_soon, 0
        loop.call_soon = self.call_soon

    @classmethod
    def look_out(cls, then: Callable[[], None]) -> None:
        """Watch until `then`, which runs after every callback that is waiting now, has returned."""
        loop = asyncio.get_running_loop()
        found = getattr(loop.call_soon, "__self__", None)
        lookout = found if isinstance(found, cls) else cls(loop)
        lookout._turns_due += 1
        lookout._call_soon(lookout._run, then, context=Context())

    def call_soon(self, callback: Any, *args: Any, context: Context | None = None) -> Any:
        place = scope.get() if context is None else context.get(scope)
        if type(place) is Branch:
            place.execution.turns.stirred = True
        return self._call_soon(callback, *args, context=context)

    def _run(self, then: Callable[[], None]) -> None:
        try:
            then()
        finally:
            self._turns_due -= 1
            if not self._turns_due:
                del self._loop.call_soon


class Turns:
    """Releases the earliest event on offer whenever every task of the workflow is blocked.

    The first run and each replay follow this one rule, so every race has the same winner. It can't
    hang on a checkpoint that the code no longer asks for, since only those asked for are offered.
    """

    __slots__ = ("_held", "_is_due", "_offers", "_spins", "_tiebreak", "is_open", "last", "latest", "stirred")

    def __init__(self) -> None:
        self.stirred = False  # set when the workflow has a callback waiting to run
        self.is_open = True
        self.last = 0  # the position of the event that the workflow is reacting to
        self.latest = 0  # the highest position that it has seen
        self._offers: list[tuple[float, int, Callable[[], object]]] = []
        self._tiebreak = 0
        self._held: tuple[int, ...] = ()
        self._is_due = False
        self._spins = 0

    def offer(self, position: float, release: Callable[[], object]) -> None:
        self._tiebreak += 1
        heapq.heappush(self._offers, (position, self._tiebreak, release))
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
        _Lookout.look_out(then=self._release)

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
