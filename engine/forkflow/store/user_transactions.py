"""Connections for users' own statements, and one try at a transaction on them."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, Generic, TypeVar

import asyncpg

from forkflow.errors import DatabaseError, ForkflowError, OutcomeUnknown
from forkflow.model.connections import Lend
from forkflow.model.step import Step
from forkflow.store.borrowed import Borrowed
from forkflow.store.connection import STATEMENT_SECONDS
from forkflow.store.drivers import Link, driver, driver_error, sqlstate
from forkflow.store.queries.setup import is_read_only
from forkflow.store.query import Store
from forkflow.store.server import Server
from forkflow.store.statements import DEFAULT_SCHEMA

T = TypeVar("T")

_CONNECTIONS = 10  # of each kind
_ROLLED_BACK, _ABORTED, _READ_ONLY = "40", "25P02", "25006"  # the first is a class of SQLSTATEs


class ConnectionLost(Exception, Generic[T]):
    """With a `result`, the commit may have happened."""

    def __init__(self, result: T | None, error: Exception) -> None:
        self.result, self.error = result, error


class NoConnection(Exception):
    """None could be opened, so nothing has run."""

    def __init__(self, error: DatabaseError) -> None:
        self.error = error


class _Pool:
    def __init__(self) -> None:
        self.idle: list[Link] = []
        self.vacancy = asyncio.Semaphore(_CONNECTIONS)
        self.waiting = 0

    async def __aenter__(self) -> None:
        self.waiting += 1
        try:
            await self.vacancy.acquire()
        except BaseException:
            self.waiting -= 1
            self._drop_unwanted()
            raise
        self.waiting -= 1

    async def __aexit__(self, *_: object) -> None:
        self.vacancy.release()
        self._drop_unwanted()

    def _drop_unwanted(self) -> None:
        """A transaction that was begun for a caller who has stopped waiting mustn't stay open."""
        if len(self.idle) > self.waiting:
            for link in [each for each in self.idle if each.is_wanted and not each.is_idle()]:
                self.idle.remove(link)
                link.drop()


class UserTransactions:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._pools: defaultdict[str, _Pool] = defaultdict(_Pool)

    async def attempt(
        self,
        step: Step[..., Any],
        work: Callable[[Lend], Awaitable[T]],
        write: Callable[[Store, T], Awaitable[None]],
    ) -> T | None:
        """Commit the user's `work` with our `write` of its result. None means that it was rolled back, to try again."""
        kind, isolation = step.connection, step.isolation
        assert kind and isolation
        pool = self._pools[kind.driver]
        async with pool:
            try:
                link = pool.idle.pop() if pool.idle else await driver(kind.driver).open_link(self._server)
            except DatabaseError as error:
                raise NoConnection(error) from None
            result, is_reusable, has_escaped, link.is_wanted = None, False, False, False
            deadline = _drop_if_silent(link)  # for BEGIN, and then for all that follows the user's work
            try:
                async with link.transaction(isolation):
                    deadline.cancel()
                    try:
                        result = await work(partial(link.call, kind.annotation))
                    finally:
                        deadline = _drop_if_silent(link)
                        has_escaped = not link.is_closed() and link.has_escaped()
                    await _finish(step.name, link, partial(write, Borrowed(link.send, self._server.schema), result))
                    # A pooler would never get its connection back, for our other statements.
                    link.is_wanted = pool.waiting >= _CONNECTIONS and not self._server.is_pooled
                if link.is_closed():  # no standby has confirmed the commit
                    raise ConnectionResetError
                is_reusable = True
                return result
            except Exception as error:
                if has_escaped:
                    raise OutcomeUnknown(
                        f"Transaction {step.name!r} ended its own transaction, so its writes may have committed "
                        "without its checkpoint. Leave COMMIT and ROLLBACK to Forkflow."
                    ) from error
                if link.is_closed():
                    # SQLAlchemy closes a connection when a timeout interrupts its statement.
                    if result is None and isinstance(error, TimeoutError) and not error.errno:
                        raise
                    raise ConnectionLost(result, error) from None
                if _may_pass(error) or await _is_demoted(link, error):
                    return None
                is_reusable = link.is_idle()
                raise
            finally:
                deadline.cancel()
                if is_reusable:
                    pool.idle.append(link)
                else:
                    link.drop()

    def close(self) -> None:
        for pool in self._pools.values():
            while pool.idle:
                pool.idle.pop().drop()


async def _finish(name: str, link: Link, write: Callable[[], Awaitable[None]]) -> None:
    advice = "Put a statement that may fail in a nested transaction of its own."
    if not link.is_intact():
        raise ForkflowError(f"Transaction {name!r} ended its own transaction. Leave that to Forkflow. {advice}")
    try:
        await write()
    except Exception as error:
        if sqlstate(error) != _ABORTED:
            raise
        raise ForkflowError(
            f"Transaction {name!r} went on after an SQL error, which had aborted it. {advice}"
        ) from None


def _may_pass(error: Exception) -> bool:
    """A conflict with another transaction, or a change to a table or type that a prepared statement uses."""
    cause = driver_error(error)
    return (
        sqlstate(cause).startswith(_ROLLED_BACK)
        or isinstance(cause, asyncpg.InvalidCachedStatementError | asyncpg.OutdatedSchemaCacheError)
        or getattr(getattr(cause, "diag", None), "source_function", None) == "RevalidateCachedQuery"
    )


def _drop_if_silent(link: Link) -> asyncio.TimerHandle:
    return asyncio.get_running_loop().call_later(STATEMENT_SECONDS, link.drop)


async def _is_demoted(link: Link, error: Exception) -> bool:
    """Whether the server has turned read-only, as opposed to the user's own transaction."""
    if sqlstate(error) != _READ_ONLY:
        return False
    with suppress(Exception):
        return await is_read_only(Borrowed(link.send, DEFAULT_SCHEMA))
    return True
