"""Runs named statements on a connection that belongs to the user, inside their transaction."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from forkflow.errors import InvalidArgument
from forkflow.model.connections import kind_of
from forkflow.store.drivers import Send, driver, sqlstate
from forkflow.store.errands import blocked_caller
from forkflow.store.query import Conditions
from forkflow.store.statements import statement

_NO_SUCH_TABLE_OR_SCHEMA = ("42P01", "3F000")


class Borrowed:
    def __init__(self, send: Send, schema: str) -> None:
        self._send, self._schema = send, schema

    @classmethod
    def of(cls, connection: object, schema: str) -> "Borrowed":
        """For the `connection=` of a client's call."""
        if (kind := kind_of(type(connection))) is None:
            raise InvalidArgument(
                "connection= takes an asyncpg connection, a psycopg 3 connection, a SQLAlchemy session or connection, "
                f"or Django's connection, not {type(connection).__name__}."
            )
        if kind.is_async and blocked_caller.get():
            raise InvalidArgument(
                f"This {type(connection).__name__} belongs to an event loop, so the blocking client can't use it. "
                "Use a client from `forkflow.connect()` there."
            )
        return cls(driver(kind.driver).join(connection), schema)

    async def fetch(self, name: str, where: Conditions | None = None, /, **parameters: Any) -> Sequence[Any]:
        prepared = statement(name, self._schema)
        try:
            return await self._send(prepared.text, prepared.arguments(parameters))
        except Exception as error:
            if sqlstate(error) in _NO_SUCH_TABLE_OR_SCHEMA:
                raise InvalidArgument("The connection must be to the database that holds Forkflow's schema.") from None
            raise

    @asynccontextmanager
    async def savepoint(self) -> AsyncIterator[None]:
        """If the block raises, none of it is left for the caller to commit."""
        await self._send("SAVEPOINT forkflow", [])
        try:
            yield
        except BaseException:
            with suppress(Exception):  # the connection is lost, and the first error says so
                await self._send("ROLLBACK TO forkflow", [])
                await self._send("RELEASE forkflow", [])
            raise
        await self._send("RELEASE forkflow", [])
