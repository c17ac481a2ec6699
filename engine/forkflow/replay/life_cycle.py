"""The phases of an execution, and how it gets from one to the next with nothing lost that is in flight."""

import asyncio
from abc import ABC, abstractmethod
from contextvars import Context
from enum import Enum, auto
from typing import NoReturn

from forkflow.model.checkpoint import RELEASED, Outcome
from forkflow.replay.blame import Ending
from forkflow.replay.host import Host
from forkflow.replay.tasks import Tasks
from forkflow.replay.turns import Turns
from forkflow.replay.work import Work

_UNWIND_SECONDS = 1.0  # for cancelled tasks to run their `finally` blocks
_MOST_REFUSALS = 100


class Phase(Enum):
    """An execution only ever moves down this list."""

    OPEN = auto()
    DRAINING = auto()  # it will be given back. No step starts, but results are delivered, so it may yet finish.
    ENDING = auto()  # its ending is decided. Steps in flight finish and are recorded, and the workflow sees nothing.
    CLOSED = auto()  # nothing more is recorded, and its tasks are being cancelled


class LifeCycle(ABC):
    # Most workflows never change these, so an instance gets them only when it does.
    phase = Phase.OPEN
    ending: Ending | Outcome = RELEASED
    _refusals = 0
    _has_told_host = False
    _body: "asyncio.Task[None] | None" = None
    _unwinding: "asyncio.Task[None] | None" = None

    def __init__(self, host: Host) -> None:
        self.host = host
        self.is_open, self.is_closed = True, False  # the phase again, for hot paths
        self.turns, self.work, self.tasks = Turns(), Work(), Tasks()

    @abstractmethod
    def _on_closed(self) -> None: ...

    @abstractmethod
    def _on_over(self) -> None:
        """Its tasks have ended, or have had their time to."""

    def unload(self, waiting: Outcome) -> None:
        if self.is_open:
            self.ending = waiting
            self._close()

    def give_back(self, waiting: Outcome) -> None:
        """Unload once the steps in flight are saved."""
        if self.is_open:
            self._give_back(waiting)

    async def wait_until_cancelled(self) -> NoReturn:
        """Where a call goes when the workflow is ending."""
        self._refusals += self.is_closed
        # Calls in `finally` blocks are cancelled in turn, but a loop that swallows that is left waiting.
        await (asyncio.sleep(0) if 0 < self._refusals <= _MOST_REFUSALS else self.host.loop.create_future())
        raise asyncio.CancelledError

    def _give_back(self, outcome: Outcome) -> None:
        if self.is_open or self.phase is Phase.DRAINING:
            self.ending = outcome
            self._enter(Phase.ENDING)
            self._close_when_saved()

    def _enter(self, phase: Phase) -> None:
        self.phase, self.is_open, self.is_closed = phase, False, phase is Phase.CLOSED
        self.turns.is_open = phase is Phase.DRAINING
        if self.is_closed:
            self._on_closed()

    def _decide(self, ending: Ending) -> None:
        """The first ending stands."""
        if self.is_open or self.phase is Phase.DRAINING:
            self.ending = ending
            self._enter(Phase.ENDING)

    def _close_when_saved(self) -> None:
        if not self.work.is_in_flight:
            self._begin_unwinding()
        elif self._close_when_saved not in self.work.on_change:
            self.work.on_change += (self._close_when_saved,)

    def _close(self) -> None:
        self._begin_unwinding()
        self._enter(Phase.CLOSED)

    def _begin_unwinding(self) -> None:
        """It closes at the next turn of the loop, so a result that has just been committed is still delivered."""
        if self._unwinding is None and not self.is_closed:
            self._unwinding = asyncio.Task(self._unwind(), loop=self.host.loop, context=Context())

    async def _unwind(self) -> None:
        if self.work.is_in_flight and not self.is_closed:  # again, since this task was made
            self._unwinding = None
            return self._close_when_saved()
        self._enter(Phase.CLOSED)
        try:
            unfinished = [self._body] if self._body and self._body.cancel() else []
            if unfinished := unfinished + self.tasks.cancel_all():
                await asyncio.wait(unfinished, timeout=_UNWIND_SECONDS)
        finally:
            self._tell_host()

    def _tell_host(self) -> None:
        """Only once, since code that outlasts its cancellation ends after the execution has."""
        if not self._has_told_host:
            self._has_told_host = True
            self._on_over()
