"""Starts any number of workflows. One batch is prepared here while the server inserts the one before."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterable
from functools import partial
from operator import attrgetter
from typing import Any

from forkflow.errors import DatabaseUnavailable, InvalidArgument
from forkflow.model.call import Call
from forkflow.model.start import NewRun, new_start
from forkflow.runs.start_middleware import EnteredBatches, wrappers_of
from forkflow.runs.starting import Batch, announced, insert
from forkflow.store.database import Database
from forkflow.store.queries import start as queries
from forkflow.store.query import Store
from forkflow.store.statements import BATCH_CHARACTERS
from forkflow.tracing import tracing

_BATCH_ROWS = 2500
# A batch is larger than a socket's buffer, and the rest of it leaves only in turns of the event loop.
_ROWS_IN_A_TURN, _CHARACTERS_IN_A_TURN = 125, 2**16
_LEAST_PLAIN_ROWS = 500  # fewer aren't worth the chance of an error in the server's log

Calls = Iterable[Call[Any]] | AsyncIterable[Call[Any]]


class _Sender:
    """Uses the cheaper plain INSERT until it meets a workflow that exists."""

    def __init__(self, database: Database, store: Store, entered: EnteredBatches) -> None:
        self._database, self._store, self._entered = database, store, entered
        self._expects_new = store is database  # a violation would abort the caller's transaction

    async def send(self, batch: Batch) -> tuple[Batch, list[str]]:
        outcomes = await insert(self._store, batch, self._write)
        self._entered.leave(batch, outcomes)
        return batch, announced(self._database.hints, batch, outcomes)

    async def _write(self, store: Store, *, runs: list[NewRun]) -> int:
        if self._expects_new and len(runs) >= _LEAST_PLAIN_ROWS and not any(map(attrgetter("dedupe"), runs)):
            self._expects_new = await self._database.use(partial(_try_plain_insert, runs))
            if self._expects_new:
                return len(runs)
        return await queries.start(store, runs=runs)


async def _try_plain_insert(runs: list[NewRun], connection: Store) -> bool:
    try:
        await queries.start_new(connection, runs=runs)
    except DatabaseUnavailable:  # a violation, or a lost reply after which a second try would be one
        return False
    return True


async def start_all(database: Database, calls: Calls, store: Store) -> AsyncGenerator[tuple[Batch, list[str]], None]:
    """Yield each batch with its ids."""
    with EnteredBatches() as entered:
        sender, sending = _Sender(database, store, entered), None
        try:
            async for batch in _batches(calls, entered):
                sent = await sending if sending else None
                sending = asyncio.create_task(sender.send(batch))
                await asyncio.sleep(0)  # lets it send
                if sent:
                    yield sent
            if sending:
                yield await sending
        except asyncio.CancelledError:
            if sending:
                sending.cancel()
            raise
        finally:
            if sending:
                await asyncio.gather(sending, return_exceptions=True)


async def _batches(calls: Calls, entered: EnteredBatches) -> AsyncIterator[Batch]:
    batch: Batch = []
    size = 0
    async for piece, characters in _pieces(calls, entered):
        batch += piece
        size += characters
        if len(batch) >= _BATCH_ROWS or size >= BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
        else:
            await asyncio.sleep(0)
    if batch:
        yield batch


async def _pieces(calls: Calls, entered: EnteredBatches) -> AsyncIterator[tuple[Batch, int]]:
    """As many starts as are prepared in one turn, with the size of their inputs."""
    piece: Batch = []
    size, traces = 0, tracing()

    def is_full_with(call: Call[Any]) -> bool:
        nonlocal size
        start = new_start(call)
        # Now, since the iterable may set a context variable for each call.
        piece.append(entered.enter(wrappers, start) if (wrappers := wrappers_of(call, traces)) else start)
        size += len(start.run.input)
        return len(piece) >= _ROWS_IN_A_TURN or size >= _CHARACTERS_IN_A_TURN

    if isinstance(calls, AsyncIterable):
        async for call in calls:
            if is_full_with(call):
                yield piece, size
                piece, size = [], 0
    elif isinstance(calls, Iterable):
        for call in calls:
            if is_full_with(call):
                yield piece, size
                piece, size = [], 0
    else:
        raise InvalidArgument(f"start_many takes an iterable of calls, not {type(calls).__name__}. For one, use start.")
    yield piece, size
