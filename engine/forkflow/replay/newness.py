"""Holds back a call that has no checkpoint until it is sure that the call really is new."""

import asyncio
from math import inf
from typing import TYPE_CHECKING

from forkflow.replay.scope import Branch

if TYPE_CHECKING:
    from forkflow.replay.execution import Execution
    from forkflow.replay.step_call import StepCall


class Newness:
    def __init__(self, execution: "Execution") -> None:
        self._execution = execution
        self.branches: dict[str, Branch] = {}
        self._held = 0
        self._all_stuck = asyncio.Event()

    async def check(self, call: "StepCall") -> None:
        """Halts the execution if the call is a recorded one that has moved or changed."""
        execution, history = self._execution, self._execution.history
        await self._turn(history.next_position - 0.5)  # after everything that can be replayed
        if call.operation.once and history.once and history.once.any_unasked(call.id[1]):
            await self._until_others_are_stuck()  # one of them may be on its way to ask for that success
        found = history.shifted(call.id, call.digest, self.branches)
        if found := found or (history.repeated(call.id, call.digest) if call.operation.once else None):
            recorded, mismatch = found
            execution.halt(mismatch, recorded, mismatched=True)

    def notice_change(self) -> None:
        if self._held and self._is_stuck():
            self._all_stuck.set()

    def _is_stuck(self) -> bool:
        return self._execution.performing <= self._held + self._execution.waiting

    async def _until_others_are_stuck(self) -> None:
        self._held += 1
        try:
            await self._turn(inf)
            while not self._is_stuck():
                self._all_stuck.clear()
                await self._all_stuck.wait()
                await self._turn(inf)
        finally:
            self._held -= 1

    async def _turn(self, position: float) -> None:
        if self._execution.rivals:
            has_come = asyncio.Event()
            self._execution.turns.offer(position, has_come.set)
            await has_come.wait()
