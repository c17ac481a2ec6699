"""Decides when time is skipped: while the test waits for a result, and nothing is left to do but wait."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from time import monotonic
from typing import Any, NoReturn

from forkflow.client.client import Client
from forkflow.client.watcher import Watcher
from forkflow.errors import ForkflowError, ResultTimeout
from forkflow.log import logger
from forkflow.replay.asyncio_internals import is_awaited
from forkflow.store.database import Database, back_off
from forkflow.store.queries.client import EndedRun
from forkflow.store.queries.testing import Hop
from forkflow_workers.testing.clock import MovableClock

_LONGEST_PAUSE = 0.05
_EXPLAIN_AFTER_SECONDS = 10.0
_NO_SKIP = "Time isn't skipped while a step runs"


class Skipper:
    def __init__(self, clock: MovableClock) -> None:
        self._clock = clock
        self._waits: list[tuple[asyncio.Task[Any] | None, str | None]] = []
        self._holds = 0
        self._has_waits = asyncio.Event()
        self._hopping = asyncio.Lock()
        self.on_error: Callable[[ForkflowError], None] = lambda _: None

    @contextmanager
    def waiting(self, id: str | None) -> Iterator[None]:
        """The running task waits for this workflow, or with None for something that we can't see."""
        wait = (asyncio.current_task(), id)
        self._waits.append(wait)
        self._has_waits.set()
        try:
            yield
        finally:
            self._waits.remove(wait)
            if not self._waits:
                self._has_waits.clear()

    @contextmanager
    def held(self) -> Iterator[None]:
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1

    async def finish_hop(self) -> None:
        """So that no hop which began during a wait lands after it."""
        async with self._hopping:
            pass

    async def run(self) -> NoReturn:
        while True:
            await self._has_waits.wait()
            pauses, explain_at = back_off(_LONGEST_PAUSE), monotonic() + _EXPLAIN_AFTER_SECONDS
            while self._waits and not (hop := await self._hop_if_wanted()).has_moved:
                if hop.busy_with and monotonic() > explain_at:
                    logger().warning(_NO_SKIP, busy_with=hop.busy_with)
                    explain_at = inf
                await asyncio.sleep(next(pauses))

    async def _hop_if_wanted(self) -> Hop:
        async with self._hopping:
            wanted = {id for task, id in self._waits if id is None or _is_awaited(task)}
            try:
                if wanted and not self._holds:
                    return await self._clock.hop(list(filter(None, wanted)), None)
            except ForkflowError as error:  # or the test would wait in real time
                self.on_error(error)
            return Hop(has_moved=False, busy_with=None)

    async def skip(self, seconds: float, patience: float) -> None:
        """Stop at each moment when something is due, until that is done. The real time that it takes is extra."""
        with self.held():
            await self.finish_hop()
            most_ahead = await self._clock.seconds_ahead() + seconds
            pauses, give_up_at = back_off(_LONGEST_PAUSE), monotonic() + patience
            while any(hop := await self._clock.hop((), most_ahead)):
                if hop.has_moved:
                    pauses, give_up_at = back_off(_LONGEST_PAUSE), monotonic() + patience
                elif monotonic() > give_up_at:
                    raise ResultTimeout(f"Still busy with {hop.busy_with} after {patience:g} seconds. {_NO_SKIP}.")
                await asyncio.sleep(next(pauses))


def _is_awaited(task: "asyncio.Task[Any] | None") -> bool:
    """Not so for one that the test left in the background while it goes on, perhaps to send a message."""
    return task is not None and is_awaited(task)


class SkippingClient(Client):
    def __init__(self, database: Database, skipper: Skipper) -> None:
        super().__init__(database)
        self._skipper = skipper
        self._watcher = _SkippingWatcher(database, skipper)

    async def send(self, id: str, topic: str, value: Any = None, **options: Any) -> bool:
        with self._skipper.held():
            return await super().send(id, topic, value, **options)


class _SkippingWatcher(Watcher):
    def __init__(self, database: Database, skipper: Skipper) -> None:
        super().__init__(database)
        self._skipper, skipper.on_error = skipper, self._fail_all

    async def ending(self, id: str) -> EndedRun:
        try:
            with self._skipper.waiting(id):
                return await super().ending(id)
        finally:
            await self._skipper.finish_hop()
