"""Gives a workflow's concurrent tasks one event at a time, in recorded order."""

import asyncio
import heapq
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context
from typing import Any

from forkflow.model.scope import scope
from forkflow.replay.asyncio_internals import override
from forkflow.replay.task import WorkflowTask

# A task that spins on sleep(0) never blocks, and mustn't hold up the result that it is waiting for.
_PATIENCE = 200


class _CallbackWatch:
    """Stands in for the loop's `call_soon`, but only while some turn is due, since it slows every task down."""

    def __init__(self, loop: Any) -> None:
        self._call_soon, self._turns_due = loop.call_soon, 0
        self._restore = override(loop, call_soon=self.call_soon)

    @classmethod
    def watch_until(cls, then: Callable[[], None]) -> None:
        """Watch until `then`, which runs after every callback that is waiting now, has returned."""
        loop = asyncio.get_running_loop()
        found = getattr(loop.call_soon, "__self__", None)
        watch = found if isinstance(found, cls) else cls(loop)
        watch._turns_due += 1
        watch._call_soon(watch._run, then, context=Context())

    def call_soon(self, callback: Any, *args: Any, context: Context | None = None) -> Any:
        running = scope.get() if context is None else context.get(scope)
        if type(running) is WorkflowTask:
            running.execution.turns.has_callbacks = True
        return self._call_soon(callback, *args, context=context)

    def _run(self, then: Callable[[], None]) -> None:
        try:
            then()
        finally:
            self._turns_due -= 1
            if not self._turns_due:
                self._restore()


class Turns:
    """Releases the earliest event on offer whenever every task of the workflow is blocked.

    The first run and each replay follow this one rule, so every race has the same winner. It can't
    hang on a checkpoint that the code no longer asks for, since only those asked for are offered.
    """

    __slots__ = ("_held", "_is_due", "_offers", "_spins", "_tiebreak", "has_callbacks", "is_open", "last", "latest")

    def __init__(self) -> None:
        self.has_callbacks = False  # set when the workflow has a callback waiting to run
        self.is_open = True
        self.last = 0  # the seq of the event that the workflow is reacting to
        self.latest = 0  # the highest seq that it has seen
        self._offers: list[tuple[float, int, Callable[[], object]]] = []
        self._tiebreak = 0
        self._held: tuple[int, ...] = ()
        self._is_due = False
        self._spins = 0

    def offer(self, seq: float, release: Callable[[], object]) -> None:
        self._tiebreak += 1
        heapq.heappush(self._offers, (seq, self._tiebreak, release))
        if not self._is_due:
            self._look_again()

    @contextmanager
    def holding(self, seq: int) -> Iterator[None]:
        """Keep later events back while a checkpoint is committed outside the writer's order."""
        self._held += (seq,)
        try:
            yield
        finally:
            self._held = tuple(held for held in self._held if held != seq)
            if not self._is_due:
                self._look_again()

    def forget(self) -> None:
        self._offers.clear()

    def saw(self, seq: int) -> None:
        self.last = seq
        if seq > self.latest:
            self.latest = seq

    def _look_again(self) -> None:
        # Callbacks run in order, so if none is added before this one runs, every task is blocked.
        self._is_due, self.has_callbacks = True, False
        _CallbackWatch.watch_until(then=self._release)

    def _release(self) -> None:
        self._is_due = False
        self._spins += 1
        if self._spins > _PATIENCE:
            self.has_callbacks = False
        while self._has_next() and not self.has_callbacks:
            self._spins = 0
            heapq.heappop(self._offers)[2]()
        if self._has_next():
            self._look_again()

    def _has_next(self) -> bool:
        return self.is_open and bool(self._offers) and not (self._held and min(self._held) < self._offers[0][0])
