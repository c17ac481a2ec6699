"""Runs `@app.transaction` steps: the user's writes and the checkpoint commit together, or neither does."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, suppress
from itertools import count
from typing import Any

import asyncpg

from forkflow.errors import DatabaseError, ForkflowError
from forkflow.log import logger
from forkflow.replay.checkpoint import Checkpoint
from forkflow.replay.execution import Execution
from forkflow.store.database import Database, back_off
from forkflow.store.link import STATEMENT_SECONDS, Borrowed, Link
from forkflow.store.server import TRANSIENT
from forkflow.store.statements import DEFAULT_SCHEMA, columns
from forkflow_workers.services.outage import persist
from forkflow_workers.services.writer import CHECKPOINT_COLUMNS

_CONNECTIONS = 10
_MOST_LOSSES = 20
_CONTENDED_TRIES = 20
# The last two follow a change to a table or type that one of the connection's cached statements uses.
_TRY_AGAIN = (asyncpg.TransactionRollbackError, asyncpg.InvalidCachedStatementError, asyncpg.OutdatedSchemaCacheError)


class Transactions:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._idle: list[asyncpg.Connection[Any]] = []
        self._vacancy = asyncio.Semaphore(_CONNECTIONS)

    async def run(
        self, execution: Execution, isolation: str, work: Callable[[Any], Awaitable[Checkpoint]]
    ) -> Checkpoint:
        """A lost connection, a deadlock or a serialization failure is no failure of the step, and is tried again."""
        pauses, losses = back_off(), count(1)
        tries = 0
        while True:
            with ExitStack() as in_order:
                if checkpoint := await self._try(execution, isolation, work, in_order, losses):
                    execution.history.append(checkpoint)
                    if (earlier := execution.last_write) and not earlier.done():
                        await asyncio.wait([earlier])
                    return checkpoint
            if (tries := tries + 1) == _CONTENDED_TRIES:
                logger().warning("A transaction keeps being tried again", workflow_id=execution.claim.id, tries=tries)
            await asyncio.sleep(next(pauses))

    def close(self) -> None:
        while self._idle:
            self._idle.pop().terminate()

    async def _try(
        self,
        execution: Execution,
        isolation: str,
        work: Callable[[Any], Awaitable[Checkpoint]],
        in_order: ExitStack,
        losses: Iterator[int],
    ) -> Checkpoint | None:
        async with self._vacancy:
            try:
                connection = self._idle.pop() if self._idle else await self._database.server.connect(for_user=True)
            except DatabaseError:
                return None
            checkpoint, is_reusable = None, False
            deadline = _drop_if_silent(connection)  # for BEGIN, and then for all that follows the user's work
            try:
                async with connection.transaction(isolation=isolation):  # type: ignore[arg-type]
                    deadline.cancel()
                    try:
                        checkpoint = await work(connection)
                    finally:
                        deadline = _drop_if_silent(connection)
                    in_order.enter_context(execution.turns.holding(checkpoint.position))
                    await self._write(connection, execution, checkpoint)
                is_reusable = True
                return checkpoint
            except Exception as error:
                if is_lost := connection.is_closed():
                    logger().warning("A transaction lost its connection", workflow_id=execution.claim.id)
                    # The database is plainly up, so the transaction itself must be the cause.
                    if not checkpoint and next(losses) >= _MOST_LOSSES:
                        raise
                if not is_lost and not isinstance(error, _TRY_AGAIN) and not await _is_demoted(connection, error):
                    is_reusable = not connection.is_in_transaction()
                    raise
            finally:
                deadline.cancel()
                if is_reusable:
                    self._idle.append(connection)
                else:
                    connection.terminate()
        return checkpoint if checkpoint and is_lost and await self._was_committed(execution, checkpoint) else None

    async def _write(self, connection: Any, execution: Execution, checkpoint: Checkpoint) -> None:
        if not connection.is_in_transaction():
            raise ForkflowError(f"Transaction {checkpoint.name!r} ended its own transaction. Leave that to Forkflow.")
        server, claim = self._database.server, execution.claim
        try:
            written = await Borrowed(connection, server.schema).fetch(
                "write_in_transaction",
                **columns(CHECKPOINT_COLUMNS, [(claim.key, claim.token, *checkpoint)]),
                **columns(("names", "values"), server.settings.items()),
                locally=True,
            )
        except asyncpg.InFailedSQLTransactionError:
            raise ForkflowError(
                f"Transaction {checkpoint.name!r} went on after an SQL error, which had aborted it. "
                "Put a statement that may fail in its own `async with connection.transaction()`."
            ) from None
        if not written:
            execution.interrupt()
            raise asyncio.CancelledError

    async def _was_committed(self, execution: Execution, checkpoint: Checkpoint) -> bool:
        async def look(link: Link) -> bool:
            # The lost transaction holds this lock until it has ended one way or the other.
            await link.fetch("lock_runs", keys=[execution.claim.key])
            return bool(await link.fetch("has_checkpoint", run=execution.claim.key, position=checkpoint.position))

        return await persist("transactions", lambda: self._database.transact(look))


def _drop_if_silent(connection: Any) -> asyncio.TimerHandle:
    return asyncio.get_running_loop().call_later(STATEMENT_SECONDS, connection.terminate)


async def _is_demoted(connection: Any, error: Exception) -> bool:
    """Whether the server has turned read-only, as opposed to the user's own transaction."""
    if not isinstance(error, asyncpg.ReadOnlySQLTransactionError):
        return False
    with suppress(*TRANSIENT, asyncpg.InterfaceError):
        return bool((await Borrowed(connection, DEFAULT_SCHEMA).fetch("is_read_only"))[0][0])
    return True
