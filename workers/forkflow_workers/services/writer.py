"""Group commit: all the checkpoints and outcomes that are waiting go in one statement.

There is no timer. A lone write goes at once, and a batch is whatever gathered during the last commit.
Each writer waits for its commit, so the queue is never longer than the steps in flight.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import count
from math import inf
from time import monotonic
from typing import Any, NoReturn, TypeAlias, cast

from forkflow.errors import DatabaseError
from forkflow.model.checkpoint import Checkpoint, Claim, Outcome, failure
from forkflow.model.ledger import LedgerChange
from forkflow.store.connection import Connection, is_bad_row
from forkflow.store.hints import Hint, Hints
from forkflow.store.queries import worker as queries
from forkflow.store.statements import BATCH_CHARACTERS
from forkflow_workers.services.outage import Outage
from forkflow_workers.services.share import RecoveryShare, reply_now

# A third of a full pool, so that Python runs some workflows while the server commits for the others.
_BATCH_ROWS = 160
_ROW_CHARACTERS = BATCH_CHARACTERS // _BATCH_ROWS
_BUSY_SECONDS = 0.002

Write: TypeAlias = tuple[int, int, Checkpoint | Outcome, "asyncio.Future[bool | None] | None", LedgerChange | None]


class Writer:
    def __init__(
        self,
        connection: Connection,
        hints: Hints,
        stop: Callable[[int, DatabaseError | None], None],
        on_ended: Callable[[list[Write]], None],
        share: RecoveryShare | None = None,
    ) -> None:
        """`stop` is told the token of a claim whose checkpoint was refused, and the error if it was a bad row.

        With `share`, it writes for recoveries.
        """
        self._share = share
        self._connection, self._hints, self._stop, self._on_ended = connection, hints, stop, on_ended
        self._batches: deque[list[Write]] = deque()
        self._room = 0  # in the last batch
        self._put_off: list[Write] = []  # their runs were locked; they go first in the next batch
        self._has_repeats = False
        self._sending = 0
        self.sending_since = inf
        self._has_work = asyncio.Event()
        self._create_future = asyncio.get_running_loop().create_future
        self._outage = Outage("writer")

    @property
    def backlog(self) -> int:
        return sum(map(len, self._batches)) + self._sending

    def write(
        self, run: int, token: int, record: Checkpoint | Outcome, change: LedgerChange | None = None
    ) -> "asyncio.Future[bool | None]":
        """Resolves on commit, in order. To True if the ledger refused the change, and so the checkpoint too.

        If the claim is lost it never resolves, so the workflow can't go on.
        """
        committed: asyncio.Future[bool | None] = self._create_future()
        value = (change and change.arguments) or (record.value if type(record) is Checkpoint else None)
        self._add((run, token, record, committed, change), value)
        return committed

    def end(self, run: int, token: int, outcome: Outcome) -> None:
        """`on_ended` hears of it with the rest of its batch."""
        self._add((run, token, outcome, None, None), outcome.result or outcome.error)

    async def run(self) -> NoReturn:
        while True:
            await self._has_work.wait()
            while self._batches or self._put_off:
                if not self._batches:
                    await asyncio.sleep(_BUSY_SECONDS)
                while self._share and self._share.unsent_replies > self.backlog:  # the batch is still growing
                    await asyncio.sleep(_BUSY_SECONDS)
                batch, self._put_off = self._put_off + self._take_batch(), []
                self._sending, self.sending_since = len(batch), monotonic()
                await self._commit(batch)
                self._sending, self.sending_since = 0, inf
                self._has_repeats &= bool(self._put_off)
            self._has_work.clear()

    def _add(self, write: Write, value: str | None) -> None:
        if self._room <= 0:
            self._batches.append([])
            self._room = BATCH_CHARACTERS
            self._has_work.set()
        self._batches[-1].append(write)
        self._room -= _ROW_CHARACTERS + len(value or "")

    def _take_batch(self) -> list[Write]:
        if len(self._batches) <= 1:
            self._room = 0
        return self._batches.popleft() if self._batches else []

    async def _commit(self, batch: list[Write]) -> None:
        for tries in count():
            try:
                unwritten, refused = await send_batch(self._connection, batch, is_repeat=tries > 0 or self._has_repeats)
                break
            except DatabaseError as error:
                if is_bad_row(error):
                    return await self._single_out(batch, error)
                await self._outage.pause(error)
        self._outage.end()
        if unwritten:
            self._has_repeats |= tries > 0
            batch = [write for write in batch if write[1] not in unwritten or self._is_done_with(write, unwritten)]
        ended, replies = [], []
        for write in batch:
            run, _, record, committed, change = write
            if committed is None:
                ended.append(write)
                continue
            replies.append((committed, change and (run, change.seq) in refused))
            if type(record) is Checkpoint and record.kind in ("publish", "emit"):
                self._hints.announce(Hint.PUBLISHED)
        (self._share.reply if self._share else reply_now)(replies)
        return self._on_ended(ended) if ended else None

    def _is_done_with(self, write: Write, unwritten: dict[int, bool]) -> bool:
        _, token, record, _, _ = write
        if unwritten[token]:
            self._put_off.append(write)
        elif type(record) is Checkpoint:
            self._stop(token, None)
        return not unwritten[token] and type(record) is Outcome

    async def _single_out(self, batch: list[Write], error: DatabaseError) -> None:
        """One bad row fails only its own workflow."""
        if len(batch) > 1:
            await self._commit(batch[: len(batch) // 2])
            await self._commit(batch[len(batch) // 2 :])
            return
        ((run, token, record, committed, _),) = batch
        if isinstance(record, Checkpoint):
            self._stop(token, error)
            return
        failed = failure(DatabaseError(str(error)))
        if record == failed:
            await self._outage.pause(error)
        self._add((run, token, failed, committed, None), None)


class Writers:
    """Each kind of work commits on a connection of its own, so that live traffic doesn't wait behind the others.

    A claim keeps to one writer, which keeps its writes in order.
    """

    def __init__(self, new_writer: Callable[[RecoveryShare | None], Writer], share: RecoveryShare) -> None:
        self.live, self._in_bulk = new_writer(None), new_writer(share)
        # With large values the server is the slower side, and a connection uses only one of its cores.
        self._for_large = new_writer(None), new_writer(None)
        self.every = self.live, self._in_bulk, *self._for_large
        self._assigned: dict[int, Writer] = {}  # by token. Any other claim uses `live`.

    @property
    def backlog(self) -> int:
        return sum(writer.backlog for writer in self.every)

    @property
    def sending_since(self) -> float:
        return min(writer.sending_since for writer in self.every)

    def assign(self, claims: list[Claim]) -> None:
        for claim in claims:
            if claim.in_bulk:
                self._assigned[claim.token] = self._in_bulk
            elif claim.input is None:  # it is large, so it was claimed without its values
                self._assigned[claim.token] = self._for_large[claim.token % len(self._for_large)]

    def forget(self, tokens: list[int]) -> None:
        for token in tokens if self._assigned else ():
            self._assigned.pop(token, None)

    def write(
        self, run: int, token: int, record: Checkpoint | Outcome, change: LedgerChange | None = None
    ) -> "asyncio.Future[bool | None]":
        return self._assigned.get(token, self.live).write(run, token, record, change)

    def end(self, run: int, token: int, outcome: Outcome) -> None:
        self._assigned.get(token, self.live).end(run, token, outcome)


async def send_batch(
    connection: Connection, batch: list[Write], *, is_repeat: bool
) -> tuple[dict[int, bool], set[tuple[int | None, int | None]]]:
    """Returns the tokens that weren't written for, each with whether its run was only busy; and the refused changes."""
    runs, tokens, checkpoints = _columns(batch, Checkpoint)
    ended_runs, ended_tokens, outcomes = _columns(batch, Outcome)
    changes = [write[4] for write in batch if write[4]]
    rows = await (partial(queries.write_with_effects, changes=changes) if changes else queries.write)(
        connection,
        claims=cast("set[queries.Held]", {write[:2] for write in batch}),
        runs=runs,
        tokens=tokens,
        checkpoints=checkpoints,
        ended_runs=ended_runs,
        ended_tokens=ended_tokens,
        outcomes=outcomes,
        is_repeat=is_repeat,
    )
    return {row.token: row.is_busy for row in rows if row.token}, {(row.run, row.seq) for row in rows if row.run}


def _columns(batch: list[Write], kind: type) -> list[tuple[Any, ...]]:
    """The runs, tokens and records of the writes of one kind."""
    return list(zip(*[write for write in batch if type(write[2]) is kind], strict=True))[:3] or [(), (), ()]
