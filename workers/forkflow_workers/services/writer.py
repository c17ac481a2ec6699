"""Group commit: all the checkpoints and outcomes that are waiting go in one statement.

There is no timer. A lone write goes at once, and a batch is whatever gathered during the last commit.
Each writer waits for its commit, so the queue is never longer than the steps in flight.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from itertools import count
from typing import NoReturn, TypeAlias

import asyncpg

from forkflow.errors import DatabaseError
from forkflow.replay.checkpoint import ERROR, RELEASED, Checkpoint, Outcome
from forkflow.store.hints import Hints, Topic
from forkflow.store.link import Link
from forkflow.store.statements import columns
from forkflow.values.exceptions import dump_exception
from forkflow_workers.services.outage import Outage

# Less than a full pool, so that Python runs some workflows while the server commits for the others.
_BATCH_ROWS = 300
_BATCH_CHARACTERS = 4 * 2**20

_CHECKPOINT_COLUMNS = ("run", "token", *Checkpoint._fields)
_OUTCOME_COLUMNS = tuple(f"outcome_{name}" for name in ("run", "token", *Outcome._fields))
_BAD_ROW = (asyncpg.DataError, asyncpg.CheckViolationError, asyncpg.ProgramLimitExceededError)

Write: TypeAlias = tuple[int, int, Checkpoint | Outcome, "asyncio.Future[None]"]


class Writer:
    def __init__(self, link: Link, hints: Hints, stop: Callable[[int, DatabaseError | None], None]) -> None:
        """`stop` is told the token of a claim whose checkpoint was refused, and the error if it was a bad row."""
        self._link, self._hints, self._stop = link, hints, stop
        self._waiting: deque[Write] = deque()
        self._has_work = asyncio.Event()
        self._create_future = asyncio.get_running_loop().create_future
        self._outage = Outage("writer")

    def write(self, key: int, token: int, record: Checkpoint | Outcome) -> "asyncio.Future[None]":
        """Resolves on commit, in order. For a refused checkpoint it never does, so the workflow can't go on."""
        committed: asyncio.Future[None] = self._create_future()
        if not self._waiting:
            self._has_work.set()
        self._waiting.append((key, token, record, committed))
        return committed

    async def run(self) -> NoReturn:
        while True:
            await self._has_work.wait()
            while self._waiting:
                await self._commit(self._take_batch())
            self._has_work.clear()

    def _take_batch(self) -> list[Write]:
        batch: list[Write] = []
        size = 0
        while self._waiting and len(batch) < _BATCH_ROWS and size < _BATCH_CHARACTERS:
            batch.append(write := self._waiting.popleft())
            record = write[2]
            size += len((record.value if isinstance(record, Checkpoint) else record.result or record.error) or "")
        return batch

    async def _commit(self, batch: list[Write]) -> None:
        for tries in count():
            try:
                refused = await self._send(batch, is_repeat=tries > 0)
                break
            except DatabaseError as error:
                if isinstance(error.__cause__, _BAD_ROW):
                    return await self._single_out(batch, error)
                await self._outage.pause(error)
        self._outage.end()
        for _, token, record, committed in batch:
            if token in refused and type(record) is Checkpoint:
                self._stop(token, None)
            elif not committed.done():
                committed.set_result(None)
        return None

    async def _send(self, batch: list[Write], *, is_repeat: bool) -> set[int]:
        checkpoints = [(key, token, *record) for key, token, record, _ in batch if type(record) is Checkpoint]
        outcomes = [(key, token, *record) for key, token, record, _ in batch if type(record) is Outcome]
        ((refused,),) = await self._link.fetch(
            "write",
            is_repeat=is_repeat,
            **columns(("keys", "tokens"), sorted({write[:2] for write in batch})),  # sorted, as locks are taken
            **columns(_CHECKPOINT_COLUMNS, checkpoints),
            **columns(_OUTCOME_COLUMNS, outcomes),
        )
        for status in {outcome[2] for outcome in outcomes}:
            self._hints.announce(Topic.WORK if status == RELEASED.status else Topic.FINISHED)
        return set(refused)

    async def _single_out(self, batch: list[Write], error: DatabaseError) -> None:
        """One bad row fails only its own workflow."""
        if len(batch) > 1:
            await self._commit(batch[: len(batch) // 2])
            await self._commit(batch[len(batch) // 2 :])
            return
        ((key, token, record, committed),) = batch
        if isinstance(record, Checkpoint):
            self._stop(token, error)
            return
        failure = Outcome(ERROR, error=dump_exception(DatabaseError(str(error))))
        if record == failure:
            await self._outage.pause(error)
        self._waiting.append((key, token, failure, committed))
