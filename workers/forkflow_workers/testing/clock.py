"""Moves the clock of a test's database, which is the only clock that decides anything durable."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from datetime import datetime

from forkflow.errors import InvalidArgument
from forkflow.store.database import Database
from forkflow.store.hints import Hint
from forkflow.store.queries import testing as queries
from forkflow.store.queries.manage import clock
from forkflow.store.queries.testing import Hop
from forkflow.store.scratch import PREFIX
from forkflow.store.server import Server
from forkflow.store.statements import DEFAULT_SCHEMA


class MovableClock:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def now(self) -> datetime:
        return await clock(self._database)

    async def seconds_ahead(self) -> float:
        return await queries.seconds_ahead(self._database)

    async def set(self, moment: datetime) -> None:
        """In one jump, whatever is running, as if the workers had been down meanwhile."""
        await queries.set_clock(self._database, moment=moment)
        self._announce()

    async def hop(self, awaited: Collection[str], most_ahead: float | None) -> Hop:
        """Go to the next moment at which something is due, unless something is due now."""
        hop = await queries.skip_to_next_event(self._database, awaited=list(awaited), most_ahead=most_ahead)
        if hop.has_moved:
            self._announce()
        return hop

    def _announce(self) -> None:
        for hint in (Hint.DELAYED, Hint.SCHEDULES, Hint.WORK, Hint.RECOVERY):
            self._database.hints.announce(hint)


@asynccontextmanager
async def movable_clock(url: str) -> AsyncIterator[MovableClock]:
    database = Database(await Server.find(url, DEFAULT_SCHEMA))
    try:
        name = await queries.database_name(database)
        if not name.startswith(PREFIX):
            raise InvalidArgument(
                f"Tests change a database's clock for good, and {database.server} wasn't made for a test. "
                "Use the URL that the fixture forkflow_url gives."
            )
        await queries.make_clock_movable(database)
        yield MovableClock(database)
    finally:
        await database.close()
