"""Loads the large workflows, whose claims come without input or history, within a budget of memory."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from forkflow.model.checkpoint import LIGHT_BYTES, Claim, weight
from forkflow.replay.execution import Execution
from forkflow.store.database import Database
from forkflow.store.queries import claim as queries
from forkflow_workers.services.outage import persist

T = TypeVar("T")


class Loader:
    """They take turns in order. One that is larger than the whole budget runs with no other beside it."""

    def __init__(self, database: Database, budget: int) -> None:
        self._database, self._budget = database, budget
        self._weights: dict[int, int] = {}  # by token
        self.used = 0
        self._turn = asyncio.Lock()
        self._has_freed = asyncio.Event()

    async def load(self, execution: Execution) -> Claim:
        claim = execution.claim
        size = await self._ask(queries.weigh, execution)
        if (total := size.input_bytes + weight(size.checkpoints, size.value_bytes)) > LIGHT_BYTES:
            async with self._turn:
                while self.used and self.used + total > self._budget:
                    self._has_freed.clear()
                    await self._has_freed.wait()
                self._weights[claim.token] = total
                self.used += total
        checkpoints = await self._ask(queries.load_history, execution) if size.checkpoints else []
        return claim._replace(input=await self._ask(queries.load_input, execution), checkpoints=checkpoints)

    def release(self, token: int) -> None:
        if size := self._weights.pop(token, 0):
            self.used -= size
            self._has_freed.set()

    async def _ask(self, query: Callable[..., Awaitable[T | None]], execution: Execution) -> T:
        if (found := await persist("loader", lambda: query(self._database, run=execution.claim.run))) is None:
            execution.interrupt()  # it was cancelled and purged meanwhile
            raise asyncio.CancelledError
        return found
