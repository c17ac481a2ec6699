"""One connection, reopened when needed, that runs named statements."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import asyncpg

from forkflow.errors import DatabaseError, ForkflowError
from forkflow.store.dialer import TRANSIENT
from forkflow.store.query import Conditions
from forkflow.store.server import SEARCH_SETTINGS, Server
from forkflow.store.statements import in_schema, statement

Row = asyncpg.Record

STATEMENT_SECONDS = 60.0
_SEARCH_SECONDS = 900.0
# Behind a pooler even one statement waits for its COMMIT, and a process that freezes there keeps its locks.
_LONE_STATEMENT_SETTINGS = {"idle_in_transaction_session_timeout": "5s"}


class Connection:
    """After a failure or a cancellation the connection is dropped, so none is ever left mid-transaction."""

    def __init__(self, server: Server, timeout: float | None = STATEMENT_SECONDS) -> None:
        self.server = server
        self._timeout = timeout
        self._connection: asyncpg.Connection[Any] | None = None
        self._in_transaction = False

    async def fetch(self, name: str, where: Conditions | None = None, /, **parameters: Any) -> list[Row]:
        """Run a statement. `where` holds the conditions of a filter, with their values."""
        if self.server.is_pooled and not self._in_transaction:
            async with self.transaction(also=_LONE_STATEMENT_SETTINGS):
                return await self.fetch(name, where, **parameters)
        prepared = statement(name, self.server.schema, tuple(where or ()))
        async with self._connected() as connection:
            return await connection.fetch(prepared.text, *prepared.arguments({**parameters, **(where or {})}))

    async def execute(self, script: str) -> None:
        async with self._connected() as connection:
            await connection.execute(script)

    async def fetch_sql(self, sql: str, *arguments: object) -> list[Row]:
        """For migrations, whose SQL isn't among the named statements."""
        async with self._connected() as connection:
            return await connection.fetch(in_schema(sql, self.server.schema), *arguments)

    @asynccontextmanager
    async def transaction(self, *, search: bool = False, also: dict[str, str] | None = None) -> AsyncIterator[None]:
        """`search` is for statements whose cost depends on the user's data, such as a filter's."""
        settings = (self.server.settings if self.server.is_pooled else {}) | (SEARCH_SETTINGS if search else {})
        settings |= also or {}
        usual_timeout = self._timeout
        changes = "".join(f"; SET LOCAL {name} = '{value}'" for name, value in settings.items())  # none is a user's
        await self.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED{changes}")
        self._in_transaction = True
        try:
            self._timeout = _SEARCH_SECONDS if search else usual_timeout
            yield
            await self.execute("COMMIT")
        except ForkflowError:
            if self._connection is not None:
                await self.execute("ROLLBACK")
            raise
        except BaseException:
            self.close()
            raise
        finally:
            self._in_transaction, self._timeout = False, usual_timeout

    def close(self) -> None:
        if self._connection is not None:
            self._connection.terminate()
            self._connection = None

    @asynccontextmanager
    async def _connected(self) -> "AsyncIterator[asyncpg.Connection[Any]]":
        try:
            if self._connection is None or self._connection.is_closed():
                if self._in_transaction:
                    raise ConnectionResetError("the connection was lost during a transaction")
                self._connection = await self.server.connect(seconds=self._timeout)
            connection = self._connection
            async with asyncio.timeout(self._timeout):
                yield connection
            if connection.is_closed():
                raise ConnectionResetError("the connection was lost before a standby had confirmed the commit")
        except BaseException as error:
            self.close()
            if isinstance(error, asyncpg.ReadOnlySQLTransactionError) and self.server.is_read_only:
                raise DatabaseError(
                    f"{self.server} is a standby or is read-only, and this call writes. Connect to the primary, "
                    "as a role that may write."
                ) from None
            if isinstance(error, TRANSIENT):
                raise self.server.unavailable(error) from None
            if isinstance(error, asyncpg.PostgresError):
                # Only the message: PostgreSQL's details can quote users' values.
                raise DatabaseError(f"{self.server} refused a statement: {error.args[0]}.") from error
            raise


def is_bad_row(error: DatabaseError) -> bool:
    """Whether the statement failed for what one of its rows holds, so that the others could go without it."""
    return isinstance(
        error.__cause__, asyncpg.DataError | asyncpg.CheckViolationError | asyncpg.ProgramLimitExceededError
    )
