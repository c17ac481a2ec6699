"""Holds back a call that has no checkpoint until it is sure that the call really is new."""

import asyncio
from math import inf
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from forkflow.replay.execution import Execution
    from forkflow.replay.step_call import StepCall


class Newness:
    def __init__(self, execution: "Execution") -> None:
        self._execution = execution
        self._all_stuck = asyncio.Event()
        execution.work.on_change += (self._notice_change,)

    async def check(self, call: "StepCall") -> None:
        """Halts the execution if the call is a recorded one that has moved or changed."""
        execution, history = self._execution, self._execution.history
        await self._turn(history.next_seq - 0.5)  # after everything that can be replayed
        if call.operation.once and history.once and history.once.any_unasked(call.id[1]):
            await self._until_others_are_stuck()  # one of them may be on its way to ask for that success
        found = history.shifted(call.id, call.digest, execution.tasks.by_path)
        if found := found or (history.repeated(call.id, call.digest) if call.operation.once else None):
            recorded, mismatch = found
            execution.halt(mismatch, recorded, mismatched=True)

    def _notice_change(self) -> None:
        if self._execution.work.is_blocked:
            self._all_stuck.set()

    async def _until_others_are_stuck(self) -> None:
        self._execution.work.wait_began()
        try:
            await self._turn(inf)
            while not self._execution.work.is_blocked:
                self._all_stuck.clear()
                await self._all_stuck.wait()
                await self._turn(inf)
        finally:
            self._execution.work.wait_ended()

    async def _turn(self, seq: float) -> None:
        if self._execution.work.has_company:
            has_come = asyncio.Event()
            self._execution.turns.offer(seq, has_come.set)
            await has_come.wait()
