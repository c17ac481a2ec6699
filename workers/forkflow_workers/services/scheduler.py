"""Claims workflows for the pool's free slots, and keeps what it holds in step with the database."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from time import monotonic
from typing import NoReturn, TypeVar

from forkflow.errors import DatabaseError, DatabaseUnavailable
from forkflow.model.checkpoint import RELEASED, Claim
from forkflow.replay.execution import Execution
from forkflow.store.connection import Connection
from forkflow.store.hints import POLL_SECONDS, Hint, Hints
from forkflow.store.queries import claim as queries
from forkflow.store.queries.bookmarks import claim_from_bookmarks, held_among
from forkflow.store.queries.claim import Abilities
from forkflow.store.queries.worker import held_by, note_live_traffic
from forkflow_workers.services.bookmarks import Bookmarks
from forkflow_workers.services.lease import Lease
from forkflow_workers.services.outage import Outage, repeat
from forkflow_workers.services.pool import Pool
from forkflow_workers.services.share import RecoveryShare
from forkflow_workers.services.trials import Trial
from forkflow_workers.services.writer import Writers

T = TypeVar("T")

_BATCH = 160
_FIND_GATED_SECONDS = 0.05
_FIND_LOST_SECONDS = 10.0  # while there are bookmarks


class Scheduler:
    def __init__(
        self,
        connection: Connection,
        hints: Hints,
        abilities: Abilities,
        lease: Lease,
        pool: Pool,
        writer: Writers,
        share: RecoveryShare,
        bookmarks: Bookmarks,
    ) -> None:
        self.has_drained = asyncio.Event()
        self._connection, self._abilities, self._lease = connection, abilities, lease
        self._pool, self._writer, self._bookmarks = pool, writer, bookmarks
        self._alarm = hints.alarm(Hint.WORK, Hint.CANCELLED, Hint.REAPED)
        self._review_now = hints.alarm(Hint.CANCELLED, Hint.REAPED)
        self.reviewed_at = monotonic()
        self._find_gated_at = self._find_lost_at = self._asked_at = 0.0
        self._share = share
        self._retry_in = POLL_SECONDS
        self._sources: deque[str | None] = deque([None])
        self._cursors: dict[str, str] = {}  # for each gated queue, the key that was served last
        self._expects_work = self._expects_suspects = True
        self._trial: Trial | None = None
        self._failing: dict[str, tuple[Outage, float]] = {}  # kinds of claim, each with the time of its next try
        pool.on_vacancy, bookmarks.on_found = self._on_vacancy, self._alarm.set

    async def run(self) -> NoReturn:
        await repeat("scheduler", self._turn)

    def drain(self) -> None:
        self._pool.drain()
        self._alarm.set()

    def _on_vacancy(self) -> None:
        if self._expects_work or self._trial or self._pool.is_draining:
            self._alarm.set()

    async def _turn(self) -> None:
        pool = self._pool
        is_over = pool.is_draining and not pool.held
        if is_over or self._review_now.is_set() or monotonic() >= self.reviewed_at + POLL_SECONDS:
            await self._review()
        if self._trial and self._trial.is_over:
            self._trial, self._expects_suspects = None, True
        if is_over:
            self.has_drained.set()
        elif self._trial and self._trial.needs_quiet:
            return await asyncio.sleep(0.005)
        elif not pool.free or not self._lease.is_valid():
            self._expects_work = True
        elif not pool.is_draining and await self._claim_some():
            return None
        retry_in, self._retry_in = min(self._retry_in, self._share.retry_in()), POLL_SECONDS
        return await self._alarm.wait_at_most(min(retry_in, self._trial.look_in) if self._trial else retry_in)

    async def _claim_some(self) -> bool:
        """Returns whether there may be more."""
        if self._expects_suspects and not self._trial and await self._try("claims of suspects", self._begin_trial):
            return True
        self._expects_suspects = False
        # Queues with limits or keys are claimed from one by one, and all the rest together, each in its turn.
        self._sources.rotate()
        has_more = False
        for queue in list(self._sources):
            if limit := min(-(-self._pool.free // len(self._sources)), _BATCH):
                has_more |= await (
                    self._try(f"claims from queue {queue!r}", self._claim_gated, queue, limit)
                    if queue
                    else self._try("claims", self._claim_plain, limit)
                )
        if not (has_more or self._share.is_under_way()) or monotonic() > self._find_gated_at:
            has_more |= await self._try("the search for queues with limits or keys", self._find_gated)
        self._expects_work = has_more or len(self._sources) > 1 or self._share.is_under_way()
        self._expects_work |= bool(self._pool.held_up.crowded)
        return has_more

    async def _try(self, kind: str, claim: Callable[..., Awaitable[bool]], *arguments: object) -> bool:
        """One kind of claim that fails doesn't stop the others."""
        outage, next_try = self._failing.get(kind, (None, 0.0))
        if outage and monotonic() < next_try:
            return False
        try:
            has_more = await claim(*arguments)
        except DatabaseUnavailable:
            raise
        except DatabaseError as error:
            outage = outage or Outage(kind)
            self._failing[kind] = outage, monotonic() + outage.note(error)
            return False
        if outage:
            self._failing.pop(kind)[0].end()
        return has_more

    async def _claim_plain(self, limit: int) -> bool:
        bulk_limit = self._share.room(limit)
        bookmarks = self._bookmarks.known
        claim = queries.claim if bookmarks is None else partial(claim_from_bookmarks, bookmarks=bookmarks)
        held = self._hold(await self._ask(claim, limit=limit, bulk_limit=bulk_limit) or [])
        return len(held) == limit or 0 < bulk_limit <= sum(each.claim.in_bulk for each in held)

    async def _claim_gated(self, queue: str, limit: int) -> bool:
        bulk_limit, cursor = self._share.room(limit), self._cursors[queue]
        taken = await self._ask(queries.claim_gated, queue=queue, limit=limit, bulk_limit=bulk_limit, cursor=cursor)
        if taken is None:
            return False
        self._cursors[queue] = cursor if taken.cursor is None else taken.cursor
        self._retry_in = min(self._retry_in, taken.retry_in or POLL_SECONDS)
        return bool(self._hold(list(map(Claim._make, taken.claims))))

    async def _find_gated(self) -> bool:
        """Returns whether it found a new one."""
        if self._bookmarks.known is None:
            queues = set(await queries.gated_queues(self._connection, abilities=self._abilities, bulk_limit=1))
        else:
            queues = set(self._bookmarks.gated_queues)
        self._find_gated_at = monotonic() + _FIND_GATED_SECONDS
        new = queues - self._cursors.keys()
        self._cursors = {queue: self._cursors.get(queue, "") for queue in queues}
        self._sources = deque([*new, *(queue for queue in self._sources if queue is None or queue in queues)])
        return bool(new)

    async def _begin_trial(self) -> bool:
        for queue, blamed in await queries.suspect_queues(self._connection, abilities=self._abilities):
            for suspect in self._hold(await self._ask(queries.claim_suspect, queue=queue, limit=1) or []):
                self._trial = Trial(suspect, blamed)
                return True
        return False

    async def _ask(self, claim: Callable[..., Awaitable[T]], **parameters: object) -> T | None:
        worker, self._asked_at = self._lease.worker, monotonic()
        if worker is None:  # the lease was lost during this turn, and a claim with no worker would never be reaped
            return None
        abilities = self._abilities
        if crowded := self._pool.held_up.crowded:
            abilities = abilities._replace(workflows=[name for name in abilities.workflows if name not in crowded])
        taken = await claim(self._connection, worker=worker, abilities=abilities, **parameters)
        return taken if worker == self._lease.worker else None  # the lease was lost meanwhile, so these will be reaped

    def _hold(self, claims: list[Claim]) -> list[Execution]:
        if claims:
            self._pool.clock.set(claims[0].claimed_at, self._asked_at)
        self._share.note(claims)
        self._writer.assign(claims)
        return list(map(self._pool.submit, claims))

    async def _review(self) -> None:
        """Stop what was cancelled or taken over, and give back what a claim whose reply was lost left with us."""
        self._review_now.clear()
        held = set(self._pool.held)  # only this task adds to it
        if self._bookmarks.known is None or monotonic() > self._find_lost_at:
            rows = await held_by(self._connection, worker=self._lease.worker)
            self._find_lost_at = monotonic() + _FIND_LOST_SECONDS
        else:
            runs = list({execution.claim.run for execution in self._pool.held.values()})
            rows = await held_among(self._connection, worker=self._lease.worker, runs=runs)
        recorded = {row.token: row.run for row in rows}
        for row in rows:
            if row.stop_reason and (execution := self._pool.held.get(row.token)):
                execution.stop(row.stop_reason)
        for token in held - recorded.keys():
            self._pool.interrupt(token)
        await asyncio.gather(
            *(self._writer.write(recorded[token], token, RELEASED) for token in recorded.keys() - held)
        )
        if (live_for := self._share.live_until - monotonic()) > 0:
            await note_live_traffic(self._connection, worker=self._lease.worker, seconds=live_for)
        self.reviewed_at, self._expects_suspects = monotonic(), True
