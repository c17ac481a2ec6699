"""Moves the clock of a test's database, which is the only clock that decides anything durable."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from datetime import datetime
from typing import NamedTuple

from forkflow.errors import InvalidArgument
from forkflow.store.database import Database
from forkflow.store.hints import Topic
from forkflow.store.scratch import PREFIX
from forkflow.store.server import Server
from forkflow.store.statements import DEFAULT_SCHEMA


class Hop(NamedTuple):
    has_moved: bool
    busy_with: str | None


class Clock:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def now(self) -> datetime:
        moment: datetime = (await self._database.fetch("clock"))[0][0]
        return moment

    async def seconds_ahead(self) -> float:
        return float((await self._database.fetch("seconds_ahead"))[0][0])

    async def set(self, moment: datetime) -> None:
        """In one jump, whatever is running, as if the workers had been down meanwhile."""
        await self._database.fetch("set_clock", moment=moment)
        self._announce()

    async def hop(self, schedules: Collection[str], awaited: Collection[str], most_ahead: float | None) -> Hop:
        """Go to the next moment at which something is due, unless something is due now."""
        (row,) = await self._database.fetch(
            "skip_to_next_event", schedules=list(schedules), awaited=list(awaited), most_ahead=most_ahead
        )
        if row["has_moved"]:
            self._announce()
        return Hop(*row)

    def _announce(self) -> None:
        for topic in (Topic.DELAYED, Topic.SCHEDULES, Topic.WORK, Topic.RECOVERY):
            self._database.hints.announce(topic)


@asynccontextmanager
async def movable_clock(url: str) -> AsyncIterator[Clock]:
    database = Database(await Server.find(url, DEFAULT_SCHEMA))
    try:
        ((name,),) = await database.fetch("database_name")
        if not name.startswith(PREFIX):
            raise InvalidArgument(
                f"Tests change a database's clock for good, and {database.server} wasn't made for a test. "
                "Use the URL that the fixture forkflow_url gives."
            )
        await database.fetch("make_clock_movable")
        yield Clock(database)
    finally:
        await database.close()
