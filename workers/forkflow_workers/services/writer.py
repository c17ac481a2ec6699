"""Group commit: all the checkpoints and outcomes that are waiting go in one statement.

There is no timer. A lone write goes at once, and a batch is whatever gathered during the last commit.
Each writer waits for its commit, so the queue is never longer than the steps in flight.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from itertools import count
from math import inf
from time import monotonic
from typing import Any, NoReturn, TypeAlias

import asyncpg

from forkflow.errors import DatabaseError
from forkflow.replay.checkpoint import Checkpoint, Outcome, failure
from forkflow.store.hints import Hints, Topic
from forkflow.store.link import Fetcher, Link
from forkflow.store.statements import BATCH_CHARACTERS, columns
from forkflow_workers.services.outage import Outage

# Less than a full pool, so that Python runs some workflows while the server commits for the others.
_BATCH_ROWS = 300
_BUSY_SECONDS = 0.002

_CHECKPOINT_COLUMNS = ("run", "token", *Checkpoint._fields)
_OUTCOME_COLUMNS = tuple(f"outcome_{name}" for name in ("run", "token", *Outcome._fields))
_BAD_ROW = (asyncpg.DataError, asyncpg.CheckViolationError, asyncpg.ProgramLimitExceededError)

Write: TypeAlias = tuple[int, int, Checkpoint | Outcome, "asyncio.Future[None]"]


class Writer:
    def __init__(self, link: Link, hints: Hints, stop: Callable[[int, DatabaseError | None], None]) -> None:
        """`stop` is told the token of a claim whose checkpoint was refused, and the error if it was a bad row."""
        self._link, self._hints, self._stop = link, hints, stop
        self._waiting: deque[Write] = deque()
        self._put_off: list[Write] = []  # their runs were locked; they go first in the next batch
        self._has_repeats = False
        self._sending = 0
        self.sending_since = inf
        self._has_work = asyncio.Event()
        self._create_future = asyncio.get_running_loop().create_future
        self._outage = Outage("writer")

    @property
    def backlog(self) -> int:
        return len(self._waiting) + self._sending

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
            while self._waiting or self._put_off:
                if not self._waiting:
                    await asyncio.sleep(_BUSY_SECONDS)
                put_off, self._put_off = self._put_off, []
                self._sending = len(batch := put_off + self._take_batch())
                self.sending_since = monotonic()
                await self._commit(batch)
                self._sending, self.sending_since = 0, inf
                self._has_repeats &= bool(self._put_off)
            self._has_work.clear()

    def _take_batch(self) -> list[Write]:
        batch: list[Write] = []
        size = 0
        while self._waiting and len(batch) < _BATCH_ROWS and size < BATCH_CHARACTERS:
            batch.append(write := self._waiting.popleft())
            record = write[2]
            size += len((record.value if isinstance(record, Checkpoint) else record.result or record.error) or "")
        return batch

    async def _commit(self, batch: list[Write]) -> None:
        for tries in count():
            try:
                unwritten = await send_batch(self._link, batch, is_repeat=tries > 0 or self._has_repeats)
                break
            except DatabaseError as error:
                if isinstance(error.__cause__, _BAD_ROW):
                    return await self._single_out(batch, error)
                await self._outage.pause(error)
        self._outage.end()
        for write in batch:
            _, token, record, committed = write
            if unwritten and unwritten.get(token):
                self._put_off.append(write)
                self._has_repeats |= tries > 0
            elif unwritten and token in unwritten and type(record) is Checkpoint:
                self._stop(token, None)
            else:
                if not committed.done():
                    committed.set_result(None)
                if type(record) is Checkpoint and record.kind in ("publish", "emit"):
                    self._hints.announce(Topic.PUBLISHED)
        return None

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
        failed = failure(DatabaseError(str(error)))
        if record == failed:
            await self._outage.pause(error)
        self._waiting.append((key, token, failed, committed))


async def send_batch(store: Fetcher, batch: Sequence[tuple[int, int, Any, Any]], *, is_repeat: bool) -> dict[int, bool]:
    """Returns the tokens that weren't written for: True where the run was only busy, False where it is refused."""
    checkpoints = [(key, token, *record) for key, token, record, _ in batch if type(record) is Checkpoint]
    outcomes = [(key, token, *record) for key, token, record, _ in batch if type(record) is Outcome]
    rows = await store.fetch(
        "write",
        is_repeat=is_repeat,
        **columns(("keys", "tokens"), {write[:2] for write in batch}),
        **columns(_CHECKPOINT_COLUMNS, checkpoints),
        **columns(_OUTCOME_COLUMNS, outcomes),
    )
    return {row["token"]: row["is_busy"] for row in rows}
