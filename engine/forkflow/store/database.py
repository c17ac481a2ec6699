"""A small pool of connections that rides out a restart of the database."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Iterator
from time import monotonic
from typing import Any, TypeVar

from forkflow.errors import DatabaseUnavailable, InvalidArgument
from forkflow.store.connection import Connection, Row
from forkflow.store.hints import Hints
from forkflow.store.loops import require_loop
from forkflow.store.migrate import migrate, require_current
from forkflow.store.password import Password
from forkflow.store.query import Conditions
from forkflow.store.server import Server

T = TypeVar("T")

_CONNECTIONS = 8
_PATIENCE_SECONDS = 30.0


class Database:
    """Everything sent through here may be sent twice, so it must be safe to repeat."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.loop = asyncio.get_running_loop()
        self.guard: Callable[[], None] | None = None  # raises for a caller that may not use it
        self.hints = Hints(server)
        self._connections = [Connection(server) for _ in range(_CONNECTIONS)]
        self._idle = list(self._connections)
        self._vacancy = asyncio.Semaphore(_CONNECTIONS)
        self._is_closed = False
        self.applied: list[int] = []  # the migrations that opening it applied

    @classmethod
    async def open(
        cls, url: str | None, schema: str, *, password: Password = None, may_migrate: bool = True
    ) -> "Database":
        database = cls(await Server.find(url, schema, password))
        try:
            database.applied = await database.use(migrate if may_migrate else require_current)
        except BaseException:
            await database.close()
            raise
        return database

    def check_caller(self) -> None:
        require_loop(self.loop)
        if self.guard:
            self.guard()

    async def fetch(self, name: str, where: Conditions | None = None, /, **parameters: Any) -> list[Row]:
        if where is None:
            return await self.use(lambda connection: connection.fetch(name, **parameters))
        return await self.transact(lambda connection: connection.fetch(name, where, **parameters), search=True)

    async def transact(self, work: Callable[[Connection], Awaitable[T]], *, search: bool = False) -> T:
        async def in_transaction(connection: Connection) -> T:
            async with connection.transaction(search=search):
                return await work(connection)

        return await self.use(in_transaction)

    async def use(self, work: Callable[[Connection], Awaitable[T]]) -> T:
        self.check_caller()
        give_up_at, pauses = None, back_off()
        while True:
            async with self._vacancy:
                if self._is_closed:
                    raise InvalidArgument("This client is closed. Use it inside `async with forkflow.connect()`.")
                connection = self._idle.pop()
                try:
                    return await work(connection)
                except DatabaseUnavailable:
                    give_up_at = give_up_at or monotonic() + _PATIENCE_SECONDS
                    if monotonic() > give_up_at:
                        raise
                finally:
                    self._idle.append(connection)
            await asyncio.sleep(next(pauses))

    async def close(self) -> None:
        self._is_closed = True
        try:
            await self.hints.close()
        finally:
            for connection in self._connections:
                connection.close()


def back_off(longest: float = 1.0) -> Iterator[float]:
    """Growing pauses, spread out so that clients don't all return at once."""
    pause = 0.01
    while True:
        yield random.uniform(pause / 2, pause)
        pause = min(pause * 2, longest)
