"""Claims workflows for the pool's free slots, and keeps what it holds in step with the database."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import NoReturn, TypeVar

from forkflow.model.checkpoint import RELEASED, Claim
from forkflow.replay.execution import Execution
from forkflow.store.connection import Connection
from forkflow.store.hints import POLL_SECONDS, Hint, Hints
from forkflow.store.queries import claim as queries
from forkflow.store.queries.claim import Abilities
from forkflow.store.queries.worker import held_by, note_live_traffic
from forkflow_workers.services.lease import Lease
from forkflow_workers.services.outage import repeat
from forkflow_workers.services.pool import Pool
from forkflow_workers.services.share import RecoveryShare
from forkflow_workers.services.writer import Writers

T = TypeVar("T")

_BATCH = 300
_FIND_GATED_SECONDS = 0.05
_LONGEST_TRIAL_SECONDS = 3600.0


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
    ) -> None:
        self.has_drained = asyncio.Event()
        self._connection, self._abilities, self._lease = connection, abilities, lease
        self._pool, self._writer = pool, writer
        self._alarm = hints.alarm(Hint.WORK, Hint.CANCELLED, Hint.REAPED)
        self._review_now = hints.alarm(Hint.CANCELLED, Hint.REAPED)
        self.reviewed_at = monotonic()
        self._find_gated_at = self._asked_at = 0.0
        self._share = share
        self._retry_in = POLL_SECONDS
        self._sources: deque[str | None] = deque([None])
        self._cursors: dict[str, str] = {}  # for each gated queue, the key that was served last
        self._expects_work = self._expects_suspects = True
        self._trial: tuple[Execution, float] | None = None
        pool.on_vacancy = self._on_vacancy

    async def run(self) -> NoReturn:
        await repeat("scheduler", self._turn)

    def drain(self) -> None:
        self._pool.drain()
        self._alarm.set()

    def _on_vacancy(self) -> None:
        if self._expects_work or self._pool.is_draining:
            self._alarm.set()

    async def _turn(self) -> None:
        pool = self._pool
        is_over = pool.is_draining and not pool.held
        if is_over or self._review_now.is_set() or monotonic() >= self.reviewed_at + POLL_SECONDS:
            await self._review()
        if is_over:
            self.has_drained.set()
        elif self._is_trial_under_way():
            return await asyncio.sleep(0.005)
        elif not pool.free or not self._lease.is_valid():
            self._expects_work = True
        elif not pool.is_draining and await self._claim_some():
            return None
        retry_in, self._retry_in = min(self._retry_in, self._share.retry_in()), POLL_SECONDS
        return await self._alarm.wait_at_most(retry_in)

    async def _claim_some(self) -> bool:
        """Returns whether there may be more."""
        if self._expects_suspects and await self._put_suspect_on_trial():
            return True
        self._expects_suspects = False
        # Queues with limits or keys are claimed from one by one, and all the rest together, each in its turn.
        self._sources.rotate()
        has_more = False
        for queue in list(self._sources):
            if limit := min(-(-self._pool.free // len(self._sources)), _BATCH):
                has_more |= await (self._claim_gated(queue, limit) if queue else self._claim_plain(limit))
        if not (has_more or self._share.is_under_way()) or monotonic() > self._find_gated_at:
            has_more |= await self._find_gated()
        self._expects_work = has_more or len(self._sources) > 1 or self._share.is_under_way()
        return has_more

    async def _claim_plain(self, limit: int) -> bool:
        bulk_limit = self._share.room(limit)
        held = self._hold(await self._ask(queries.claim, limit=limit, bulk_limit=bulk_limit) or [])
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
        queues = set(await queries.gated_queues(self._connection, abilities=self._abilities, bulk_limit=1))
        self._find_gated_at = monotonic() + _FIND_GATED_SECONDS
        new = queues - self._cursors.keys()
        self._cursors = {queue: self._cursors.get(queue, "") for queue in queues}
        self._sources = deque([*new, *(queue for queue in self._sources if queue is None or queue in queues)])
        return bool(new)

    async def _put_suspect_on_trial(self) -> bool:
        for queue in await queries.suspect_queues(self._connection, abilities=self._abilities):
            for suspect in self._hold(await self._ask(queries.claim_suspect, queue=queue, limit=1) or []):
                seconds = min(2.0**suspect.claim.crashes / 8, _LONGEST_TRIAL_SECONDS)
                self._trial = suspect, monotonic() + seconds
                return True
        return False

    async def _ask(self, claim: Callable[..., Awaitable[T]], **parameters: object) -> T | None:
        worker, self._asked_at = self._lease.worker, monotonic()
        if worker is None:  # the lease was lost during this turn, and a claim with no worker would never be reaped
            return None
        taken = await claim(self._connection, worker=worker, abilities=self._abilities, **parameters)
        return taken if worker == self._lease.worker else None  # the lease was lost meanwhile, so these will be reaped

    def _hold(self, claims: list[Claim]) -> list[Execution]:
        if claims:
            self._pool.clock.set(claims[0].claimed_at, self._asked_at)
        self._share.note(claims)
        return list(map(self._pool.submit, claims))

    def _is_trial_under_way(self) -> bool:
        """Nothing is claimed beside a suspect until it makes progress, so that a crash now is surely its doing."""
        if self._trial:
            suspect, until = self._trial
            if suspect.is_closed or suspect.history.has_grown or monotonic() > until:
                self._trial = None
        return self._trial is not None

    async def _review(self) -> None:
        """Stop what was cancelled or taken over, and give back what a claim whose reply was lost left with us."""
        self._review_now.clear()
        held = set(self._pool.held)  # only this task adds to it
        rows = await held_by(self._connection, worker=self._lease.worker)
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
