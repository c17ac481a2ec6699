"""Users' async connections from psycopg 3."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import psycopg
from psycopg import AsyncConnection, IsolationLevel
from psycopg.rows import tuple_row

from forkflow.store.drivers import Cutter, Link, Send, as_lists, by_name
from forkflow.store.drivers.psycopg import BaseLink, connect_arguments, reaching, require_transaction
from forkflow.store.server import Server


def join(connection: AsyncConnection[Any]) -> Send:
    require_transaction(connection)
    return partial(_send, connection)


async def open_link(server: Server) -> Link:
    arguments = await connect_arguments(server)
    with reaching(server):
        return _Link(await AsyncConnection.connect(**arguments, autocommit=True))


async def _send(connection: AsyncConnection[Any], text: str, arguments: list[Any]) -> Sequence[Any]:
    async with psycopg.AsyncRawCursor(connection, row_factory=tuple_row) as cursor:
        columns = (await cursor.execute(text.encode(), as_lists(arguments))).description
        return by_name((each.name for each in columns), await cursor.fetchall()) if columns else []


class _Link(BaseLink):
    is_wanted = False

    def __init__(self, connection: AsyncConnection[Any]) -> None:
        super().__init__(connection)
        self._cutter = Cutter(connection.fileno())

    @asynccontextmanager
    async def transaction(self, isolation: str) -> AsyncIterator[None]:
        await self._connection.set_isolation_level(IsolationLevel[isolation.upper()])
        failure = None
        async with self._connection.transaction():
            try:
                yield
            except psycopg.Rollback as error:  # which the block swallows
                failure = error
                raise
        if failure:
            raise failure

    def call(self, annotation: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return function(self._as_annotated(annotation), *args, **kwargs)

    def send(self, text: str, arguments: list[Any]) -> Awaitable[Sequence[Any]]:
        return _send(self._connection, text, arguments)

    def drop(self) -> None:
        self._cutter.cut()
        if not self._connection.lock.locked():  # otherwise a statement is waiting, and is about to fail
            self._connection.pgconn.finish()
