"""Connections for users' own statements, and one try at a transaction on them."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, Generic, TypeVar

import asyncpg

from forkflow.errors import DatabaseError, ForkflowError
from forkflow.store.connection import STATEMENT_SECONDS, Borrowed
from forkflow.store.dialer import TRANSIENT
from forkflow.store.queries.setup import is_read_only
from forkflow.store.query import Store
from forkflow.store.server import Server
from forkflow.store.statements import DEFAULT_SCHEMA

T = TypeVar("T")

_CONNECTIONS = 10
# The last two follow a change to a table or type that one of the connection's cached statements uses.
_TRY_AGAIN = (asyncpg.TransactionRollbackError, asyncpg.InvalidCachedStatementError, asyncpg.OutdatedSchemaCacheError)


class ConnectionLost(Exception, Generic[T]):
    """With a `result`, the commit may have happened."""

    def __init__(self, result: T | None, error: Exception) -> None:
        self.result, self.error = result, error


class UserTransactions:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._idle: list[asyncpg.Connection[Any]] = []
        self._vacancy = asyncio.Semaphore(_CONNECTIONS)

    async def attempt(
        self,
        name: str,
        isolation: Any,
        work: Callable[[Any], Awaitable[T]],
        write: Callable[[Store, T], Awaitable[None]],
    ) -> T | None:
        """Commit the user's `work` with our `write` of its result. None means that it was rolled back, to try again."""
        async with self._vacancy:
            try:
                connection = self._idle.pop() if self._idle else await self._server.connect(for_user=True)
            except DatabaseError:
                return None
            result, is_reusable = None, False
            deadline = _drop_if_silent(connection)  # for BEGIN, and then for all that follows the user's work
            try:
                async with connection.transaction(isolation=isolation):
                    deadline.cancel()
                    try:
                        result = await work(connection)
                    finally:
                        deadline = _drop_if_silent(connection)
                    await _finish(name, connection, partial(write, Borrowed(connection, self._server.schema), result))
                if connection.is_closed():  # no standby has confirmed the commit
                    raise ConnectionResetError
                is_reusable = True
                return result
            except Exception as error:
                if connection.is_closed():
                    raise ConnectionLost(result, error) from None
                if isinstance(error, _TRY_AGAIN) or await _is_demoted(connection, error):
                    return None
                is_reusable = not connection.is_in_transaction()
                raise
            finally:
                deadline.cancel()
                if is_reusable:
                    self._idle.append(connection)
                else:
                    connection.terminate()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().terminate()


async def _finish(name: str, connection: Any, write: Callable[[], Awaitable[None]]) -> None:
    if not connection.is_in_transaction():
        raise ForkflowError(f"Transaction {name!r} ended its own transaction. Leave that to Forkflow.")
    try:
        await write()
    except asyncpg.InFailedSQLTransactionError:
        raise ForkflowError(
            f"Transaction {name!r} went on after an SQL error, which had aborted it. "
            "Put a statement that may fail in its own `async with connection.transaction()`."
        ) from None


def _drop_if_silent(connection: Any) -> asyncio.TimerHandle:
    return asyncio.get_running_loop().call_later(STATEMENT_SECONDS, connection.terminate)


async def _is_demoted(connection: Any, error: Exception) -> bool:
    """Whether the server has turned read-only, as opposed to the user's own transaction."""
    if not isinstance(error, asyncpg.ReadOnlySQLTransactionError):
        return False
    with suppress(*TRANSIENT, asyncpg.InterfaceError):
        return await is_read_only(Borrowed(connection, DEFAULT_SCHEMA))
    return True
