"""Loads the large workflows, whose claims come without input or history, within a budget of memory."""

import asyncio

from forkflow.replay.checkpoint import LIGHT_BYTES, Claim, weight
from forkflow.replay.execution import Execution
from forkflow.store.database import Database
from forkflow.store.link import Row
from forkflow_workers.services.outage import persist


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
        input, checkpoints, characters = self._only(await self._fetch("weigh", claim), execution)
        if (size := input + weight(checkpoints, characters)) > LIGHT_BYTES:
            async with self._turn:
                while self.used and self.used + size > self._budget:
                    self._has_freed.clear()
                    await self._has_freed.wait()
                self._weights[claim.token] = size
                self.used += size
        history = await self._fetch("load_history", claim) if checkpoints else []
        (input,) = self._only(await self._fetch("load_input", claim), execution)
        return claim._replace(input=input, checkpoints=[row[0] for row in history])

    def release(self, token: int) -> None:
        if size := self._weights.pop(token, 0):
            self.used -= size
            self._has_freed.set()

    async def _fetch(self, statement: str, claim: Claim) -> list[Row]:
        return await persist("loader", lambda: self._database.fetch(statement, key=claim.key))

    def _only(self, rows: list[Row], execution: Execution) -> Row:
        for row in rows:
            return row
        execution.interrupt()  # it was cancelled and purged meanwhile
        raise asyncio.CancelledError
