"""Claims workflows for the pool's free slots, and keeps what it holds in step with the database."""

import asyncio
from time import monotonic
from typing import NoReturn

from forkflow.replay.checkpoint import RELEASED, Claim
from forkflow.replay.execution import Execution
from forkflow.store.hints import POLL_SECONDS, Hints, Topic
from forkflow.store.link import Link
from forkflow_workers.services.lease import Abilities, Lease
from forkflow_workers.services.outage import repeat
from forkflow_workers.services.pool import Pool
from forkflow_workers.services.writer import Writer

_BATCH = 300
_LONGEST_TRIAL_SECONDS = 3600.0


class Scheduler:
    def __init__(
        self, link: Link, hints: Hints, abilities: Abilities, lease: Lease, pool: Pool, writer: Writer
    ) -> None:
        self.has_drained = asyncio.Event()
        self._link, self._abilities, self._lease, self._pool, self._writer = (
            link,
            abilities,
            lease,
            pool,
            writer,
        )
        self._alarm = hints.alarm(Topic.WORK, Topic.CANCELLED, Topic.REAPED)
        self._review_now = hints.alarm(Topic.CANCELLED, Topic.REAPED)
        self._review_at = 0.0
        self._expects_work = self._expects_suspects = True
        self._trial: tuple[Execution, int, float] | None = None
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
        if is_over or self._review_now.is_set() or monotonic() >= self._review_at:
            await self._review()
        if is_over:
            self.has_drained.set()
        elif self._is_trial_under_way():
            return await asyncio.sleep(0.005)
        elif not pool.free or not self._lease.is_valid():
            self._expects_work = True
        elif not pool.is_draining and await self._claim_some():
            return None
        return await self._alarm.wait_at_most(POLL_SECONDS)

    async def _claim_some(self) -> bool:
        """Returns whether there may be more."""
        if self._expects_suspects:
            for suspect in await self._claim("claim_suspect", 1):
                seconds = min(2.0**suspect.claim.crashes / 8, _LONGEST_TRIAL_SECONDS)
                self._trial = suspect, suspect.history.next_position, monotonic() + seconds
                return True
            self._expects_suspects = False
        limit = min(self._pool.free, _BATCH)
        self._expects_work = len(await self._claim("claim", limit)) == limit
        return self._expects_work

    async def _claim(self, statement: str, limit: int) -> list[Execution]:
        worker = self._lease.worker
        rows = await self._link.fetch(statement, worker=worker, limit=limit, **vars(self._abilities))
        if worker != self._lease.worker:  # the lease was lost meanwhile, and these will be reaped
            return []
        return [self._pool.submit(Claim._make(row)) for row in rows]

    def _is_trial_under_way(self) -> bool:
        """Nothing is claimed beside a suspect until it makes progress, so that a crash now is surely its doing."""
        if self._trial:
            suspect, position, until = self._trial
            if suspect.is_closed or suspect.history.next_position > position or monotonic() > until:
                self._trial = None
        return self._trial is not None

    async def _review(self) -> None:
        """Stop what was cancelled or taken over, and give back what a claim whose reply was lost left with us."""
        self._review_now.clear()
        held = set(self._pool.held)  # only this task adds to it
        recorded = {token: key for key, token in await self._link.fetch("held_by", worker=self._lease.worker)}
        for token in held - recorded.keys():
            self._pool.interrupt(token)
        await asyncio.gather(
            *(self._writer.write(recorded[token], token, RELEASED) for token in recorded.keys() - held)
        )
        self._review_at, self._expects_suspects = monotonic() + POLL_SECONDS, True
