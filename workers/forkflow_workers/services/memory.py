"""A worker's budget of memory for large inputs, histories and results, counted in stored bytes."""

import asyncio
import os
from collections import deque
from collections.abc import Coroutine
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

from forkflow.model.checkpoint import LIGHT_BYTES, Claim, weight
from forkflow.replay.execution import Execution
from forkflow.replay.step_call import StepCall


class _Wish(NamedTuple):
    token: int
    size: int  # in all, with what it has
    granted: "asyncio.Future[None]"


class Memory:
    """A workflow keeps its share until it leaves the worker. Those that want a first share take turns, in order.

    Those that want more go before them. They might all be waiting for each other, so one at a time may overdraw.
    """

    def __init__(self, budget: int) -> None:
        self.used = 0
        self.expected: dict[str, int] = {}  # the size of the next result, for each step whose results are large
        self._budget = budget
        self._shares: dict[int, int] = {}  # by token
        self._filled: dict[int, int] = {}  # how much of each share holds values
        self._usual: dict[str, int] = {}  # what the workflows of each name come to
        self._overdrawn: int | None = None
        self._growing: deque[_Wish] = deque()
        self._new: deque[_Wish] = deque()
        self._spill = _Spill()

    async def load(self, execution: Execution, size: int) -> None:
        """One that is larger than the whole budget runs with no other beside it."""
        await self._take(execution, size)
        self._filled[execution.claim.token] = size

    async def reserve(self, call: StepCall) -> None:
        """Small results aren't counted one by one. They are paid for here, once they add up to a large history."""
        claim, history = call.execution.claim, call.execution.history
        filled = max(self._filled.get(claim.token, 0), weight(len(history.outline), history.characters))
        await self._take(call.execution, self._wanted(claim, filled + self.expected.get(call.operation.name, 0)))

    def count(self, call: StepCall, size: int) -> bool:
        name, claim = call.operation.name, call.execution.claim
        if (expected := max(size, self.expected.pop(name, 0) // 2)) > LIGHT_BYTES:
            self.expected[name] = expected
        if size <= LIGHT_BYTES or call.execution.is_closed:
            return True
        filled = self._filled[claim.token] = self._filled.get(claim.token, 0) + size
        self._usual[claim.workflow] = max(self._usual.get(claim.workflow, 0), filled)
        wanted = self._wanted(claim, filled)
        if not self._may_have(claim.token, wanted):
            if not call.operation.once:
                return False
            # An effect's outcome is never kept waiting. Its workflow leaves after the commit, to load in its turn.
            if call.execution.work.count_in_flight == 1:  # another step might be waiting for what it does next
                call.forget_result()
                call.execution.drain()
        self._grant(claim.token, wanted)
        return True

    def set_aside(self, call: StepCall, stored: str) -> Coroutine[Any, Any, str]:
        return self._take_back(call.execution, self._spill.write(stored))

    def release(self, claim: Claim) -> None:
        if filled := self._filled.pop(claim.token, 0):
            self._usual[claim.workflow] = max(filled, self._usual.get(claim.workflow, 0) // 2)
        if share := self._shares.pop(claim.token, 0):
            self.used -= share
            self._overdrawn = None if self._overdrawn == claim.token else self._overdrawn
            self._serve()

    def _wanted(self, claim: Claim, size: int) -> int:
        """A first share is for all that it is likely to need, so that few are stuck halfway.

        No share grows past half of the budget, or one long workflow would hold up all the other large ones.
        """
        usual = 0 if claim.token in self._shares else self._usual.get(claim.workflow, 0)
        return min(max(size, usual), self._budget // 2)

    async def _take_back(self, execution: Execution, kept: "str | tuple[int, int]") -> str:
        claim = execution.claim
        try:
            await self._take(execution, self._wanted(claim, self._filled.get(claim.token, 0)))
            return self._spill.read(kept)
        finally:
            self._spill.forget(kept)

    async def _take(self, execution: Execution, size: int) -> None:
        token = execution.claim.token
        if self._may_have(token, size):
            return self._grant(token, size)
        wish = _Wish(token, size, asyncio.get_running_loop().create_future())
        (self._growing if token in self._shares else self._new).append(wish)
        try:
            with execution.host.in_line(execution):
                return await wish.granted
        except asyncio.CancelledError:
            self._serve()
            raise

    def _may_have(self, token: int, size: int, *, is_first: bool = False) -> bool:
        if (share := self._shares.get(token)) is None:
            has_turn = not self._growing and (is_first or not self._new)
            return has_turn and (not self.used or self.used + size <= self._budget)
        if size > share and self.used + size - share > self._budget:
            self._overdrawn = self._overdrawn or token
            return self._overdrawn == token
        return True

    def _grant(self, token: int, size: int) -> None:
        if (more := size - self._shares.get(token, 0)) > 0:
            self._shares[token] = size
            self.used += more

    def _serve(self) -> None:
        self._growing = deque(wish for wish in self._growing if not self._is_settled(wish))
        while self._new and self._is_settled(self._new[0]):
            self._new.popleft()
        # Its other tasks may be further back, and it can't end and make room until they have had theirs.
        for wish in [wish for wish in self._new if wish.token in self._shares]:
            self._new.remove(wish)
            if not self._is_settled(wish):
                self._growing.append(wish)

    def _is_settled(self, wish: _Wish) -> bool:
        if not wish.granted.done() and self._may_have(wish.token, wish.size, is_first=True):
            self._grant(wish.token, wish.size)
            wish.granted.set_result(None)
        return wish.granted.done()


class _Spill:
    """One unnamed temporary file, for as long as anything is in it. Text that can't be written stays in memory."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._texts = 0

    def write(self, text: str) -> str | tuple[int, int]:
        self._texts += 1
        try:
            self._file = self._file or TemporaryFile(buffering=0)  # noqa: SIM115
            start, data = self._file.seek(0, os.SEEK_END), text.encode()
            return (start, len(data)) if self._file.write(data) == len(data) else text
        except OSError:
            return text

    def read(self, kept: str | tuple[int, int]) -> str:
        if isinstance(kept, str):
            return kept
        assert self._file is not None
        return os.pread(self._file.fileno(), kept[1], kept[0]).decode()

    def forget(self, kept: str | tuple[int, int]) -> None:
        self._texts -= 1
        if self._file and not self._texts:
            self._file.close()
            self._file = None
