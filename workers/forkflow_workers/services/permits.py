"""Shares a number of threads or processes between workflows, so that one with a wide fan-out can't take them all."""

import asyncio
from collections import deque
from collections.abc import Hashable
from math import inf
from time import monotonic


class Permits:
    """Each holder may have `own` at any time. Beyond those, holders take turns at the `shared` ones."""

    def __init__(self, shared: int, *, own: int) -> None:
        self._free, self._own = shared, own
        self._held: dict[Hashable, int] = {}
        self._waiting: dict[Hashable, deque[asyncio.Future[None]]] = {}  # in the order of their turns
        self.stuck_since = inf  # while any waits: when one was last handed on

    def take(self, holder: Hashable) -> bool:
        held = self._held.get(holder, 0)
        if held >= self._own:
            if not self._free:
                return False
            self._free -= 1
        self._held[holder] = held + 1
        return True

    async def wait(self, holder: Hashable) -> None:
        """Take one, after `take` has failed."""
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(holder, deque()).append(turn)
        self.stuck_since = min(self.stuck_since, monotonic())
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.give_back(holder)
            elif turn in self._waiting.get(holder, ()):
                self._leave(holder, turn)
            raise

    def give_back(self, holder: Hashable) -> None:
        if held := self._held.pop(holder) - 1:
            self._held[holder] = held
        self._free += held >= self._own
        while self._waiting and (self._free or (holder in self._waiting and self._held.get(holder, 0) < self._own)):
            first = next(iter(self._waiting)) if self._free else holder
            turns = self._waiting[first] = self._waiting.pop(first)  # its next turn comes after the others'
            self.stuck_since = monotonic()
            self._leave(first, turn := turns[0])
            if not turn.cancelled():
                self.take(first)
                turn.set_result(None)

    def _leave(self, holder: Hashable, turn: "asyncio.Future[None]") -> None:
        self._waiting[holder].remove(turn)
        if not self._waiting[holder]:
            del self._waiting[holder]
        if not self._waiting:
            self.stuck_since = inf
