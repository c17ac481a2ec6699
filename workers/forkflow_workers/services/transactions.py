"""Runs `@app.transaction` steps: the user's writes and the checkpoint commit together, or neither does."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial
from itertools import count
from typing import Any, TypeAlias

import orjson

from forkflow.log import logger
from forkflow.model.checkpoint import Checkpoint
from forkflow.model.connections import Lend
from forkflow.model.ledger import Condition, LedgerChange
from forkflow.model.step import Step
from forkflow.replay.execution import Execution
from forkflow.store.database import Database, back_off
from forkflow.store.queries.start import lock_runs
from forkflow.store.queries.worker import has_checkpoint, write_first_try_in_transaction, write_in_transaction
from forkflow.store.query import Store
from forkflow.store.user_transactions import ConnectionLost, NoConnection, UserTransactions
from forkflow_workers.services.outage import Outage, persist

_MOST_LOSSES = 20
_CONTENDED_TRIES = 20

Written: TypeAlias = tuple[Checkpoint, LedgerChange]


class _Refused(Exception):
    """By the ledger. Raising it rolls the transaction back."""


class Transactions:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._transactions = UserTransactions(database.server)
        self._settings = orjson.dumps(database.server.settings).decode()
        self._outages: dict[str, Outage] = {}  # by driver, while no connection can be opened
        self.close = self._transactions.close

    async def run(
        self, execution: Execution, step: Step[..., Any], work: Callable[[Lend], Awaitable[Written]]
    ) -> Checkpoint | None:
        """A lost connection, a deadlock or a serialization failure is no failure of the step, and is tried again."""
        pauses, losses, tries = back_off(), count(1), count(1)
        assert step.connection
        driver = step.connection.driver
        while True:
            with ExitStack() as in_order:
                checkpoint: Checkpoint | None
                try:
                    write = partial(self._write, execution, in_order)
                    written = await self._transactions.attempt(step, work, write)
                    checkpoint = written[0] if written else None
                    if outage := self._outages.pop(driver, None):
                        outage.end()
                except NoConnection as refusal:
                    outage = self._outages.setdefault(driver, Outage(f"transactions through {driver}"))
                    await outage.pause(refusal.error)
                    continue
                except _Refused:
                    return None
                except ConnectionLost as lost:
                    logger().warning("A transaction lost its connection", workflow_id=execution.claim.id)
                    # The database is plainly up, so the transaction itself must be the cause.
                    if not lost.result and next(losses) >= _MOST_LOSSES:
                        raise lost.error from None
                    checkpoint = lost.result and await self._if_committed(execution, lost.result[0])
                if checkpoint:
                    execution.history.append(checkpoint)
                    if (earlier := execution.last_write) and not earlier.done():
                        await asyncio.wait([earlier])
                    return checkpoint
            if next(tries) == _CONTENDED_TRIES:
                message = "A transaction keeps being tried again"
                logger().warning(message, workflow_id=execution.claim.id, tries=_CONTENDED_TRIES)
            await asyncio.sleep(next(pauses))

    async def _write(self, execution: Execution, in_order: ExitStack, store: Store, written: Written) -> None:
        checkpoint, change = written
        in_order.enter_context(execution.turns.holding(checkpoint.seq))
        is_first_try = change.revision is None and change.undoes is None and change.condition == Condition.AS_READ
        write = (
            partial(write_first_try_in_transaction, change=change)
            if is_first_try
            else partial(write_in_transaction, changes=[change])
        )
        is_accepted = await write(store, run=execution.claim.run, checkpoint=checkpoint, settings=self._settings)
        if is_accepted is None:
            execution.interrupt()
            raise asyncio.CancelledError
        if not is_accepted:
            raise _Refused

    async def _if_committed(self, execution: Execution, checkpoint: Checkpoint) -> Checkpoint | None:
        async def look(store: Store) -> Checkpoint | None:
            # The lost transaction holds this lock until it has ended one way or the other.
            await lock_runs(store, keys=[execution.claim.run])
            return checkpoint if await has_checkpoint(store, run=execution.claim.run, seq=checkpoint.seq) else None

        return await persist("transactions", lambda: self._database.transact(look))
