"""Keeps claims quick while an old snapshot keeps the queue's dead rows from being cleared.

The search for the head of each lane then grows with every workflow that has run. It moves out of the claim and is done
here, now and then. Work that lies before a bookmark, such as a workflow that wakes, waits for the next search.
"""

import asyncio
from collections.abc import Callable
from typing import NoReturn

from forkflow.store.database import Database
from forkflow.store.queries.bookmarks import Bookmark, are_dead_runs_kept, find_bookmarks
from forkflow.store.queries.claim import Abilities
from forkflow_workers.services.outage import repeat

_MANY_DEAD_ROWS = 10_000
_OLD_TRANSACTIONS = 300
_SLOW_SECONDS = 0.003
_LOOK_SECONDS = 1.0
_PAUSES_PER_SEARCH = 4  # so the searches take a fifth of the time
_LEAST_PAUSE_SECONDS = 0.05


class Bookmarks:
    def __init__(self, database: Database, abilities: Abilities) -> None:
        self.known: list[Bookmark] | None = None  # None while claims find the heads by themselves
        self.gated_queues: list[str] = []
        self.on_found: Callable[[], None] = lambda: None
        self._database, self._abilities = database, abilities

    async def run(self) -> NoReturn:
        await repeat("bookmarks", self._turn)

    async def _turn(self) -> None:
        try:
            pause = await self._search()
        except BaseException:
            self.known = None  # stale ones would hide work
            raise
        await asyncio.sleep(pause)

    async def _search(self) -> float:
        if not await are_dead_runs_kept(self._database, least=_MANY_DEAD_ROWS, age=_OLD_TRANSACTIONS):
            self.known = None
            return _LOOK_SECONDS
        found = await find_bookmarks(self._database, abilities=self._abilities, bulk_limit=1)
        if found.seconds < _SLOW_SECONDS:
            self.known = None
            return _LOOK_SECONDS
        # A lane that is empty for now keeps a bookmark, where its next workflow of ordinary priority will be.
        by_lane = {each[:4]: each._replace(head_rank=0, head_key=found.newest_key) for each in self.known or ()}
        by_lane |= {each[:4]: each for each in map(Bookmark._make, found.bookmarks)}
        self.known, self.gated_queues = list(by_lane.values()), found.gated_queues
        if found.bookmarks or found.gated_queues:
            self.on_found()
        return max(_PAUSES_PER_SEARCH * found.seconds, _LEAST_PAUSE_SECONDS)
