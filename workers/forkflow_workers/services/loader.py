"""Loads the large workflows, whose claims come without input or history, within a budget of memory."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from forkflow.model.checkpoint import LIGHT_BYTES, Claim, weight
from forkflow.replay.execution import Execution
from forkflow.store.database import Database
from forkflow.store.queries import claim as queries
from forkflow_workers.services.memory import Memory
from forkflow_workers.services.outage import persist

T = TypeVar("T")


class Loader:
    def __init__(self, database: Database, memory: Memory) -> None:
        self._database, self.memory = database, memory

    async def load(self, execution: Execution) -> Claim:
        claim = execution.claim
        size = await self._ask(queries.weigh, execution)
        if (total := size.input_bytes + weight(size.checkpoints, size.value_bytes)) > LIGHT_BYTES:
            await self.memory.load(execution, total)
        checkpoints = await self._ask(queries.load_history, execution) if size.checkpoints else []
        return claim._replace(input=await self._ask(queries.load_input, execution), checkpoints=checkpoints)

    async def _ask(self, query: Callable[..., Awaitable[T | None]], execution: Execution) -> T:
        if (found := await persist("loader", lambda: query(self._database, run=execution.claim.run))) is None:
            execution.interrupt()  # it was cancelled and purged meanwhile
            raise asyncio.CancelledError
        return found
