"""Spawns and cancels children, and notes what their parents have made of them."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from forkflow.forks.respawning import spawn_again
from forkflow.model.checkpoint import TIMED_OUT, Claim
from forkflow.model.start import Start
from forkflow.replay.execution import Execution
from forkflow.replay.host import ChildDoubt, ChildFailure
from forkflow.runs.cancelling import announce_cancellation, cancel_descendants, cancel_trees
from forkflow.runs.starting import announce, insert
from forkflow.store.connection import Connection
from forkflow.store.database import Database
from forkflow.store.queries import ledger, stopping
from forkflow.store.queries.client import Parent
from forkflow.store.queries.start import ChildId, lock_runs
from forkflow.store.query import Store
from forkflow_workers.services.jobs import Jobs
from forkflow_workers.services.outage import persist


class Spawn(NamedTuple):
    execution: Execution
    start: Start


class Children:
    def __init__(self, database: Database, fence_out: Callable[[int], None]) -> None:
        self._database, self._fence_out = database, fence_out
        self._jobs = Jobs("children")
        self.run = self._jobs.run

    def spawn(self, execution: Execution, start: Start) -> "asyncio.Future[str]":
        return self._jobs.add(self._spawn, Spawn(execution, start), len(start.run.input))

    def cancel(self, parent: Claim, id: str, as_of: float | None) -> "asyncio.Future[Any]":
        return self._jobs.add(self._cancel, stopping.ChildToStop(parent.mailbox, id, as_of))

    def is_cleaning_up(self, parent: Claim, id: str) -> "asyncio.Future[bool]":
        return self._jobs.add(self._are_cleaning_up, ChildId(parent.mailbox, id))

    def stop(self, parent: Claim, reason: str) -> "asyncio.Future[Any]":
        return self._jobs.add(self._stop, (parent, reason))

    async def stop_reason(self, parent: Claim) -> str | None:
        return await persist("children", lambda: stopping.stop_reason(self._database, run=parent.run))

    def take_failure(self, parent: Claim, id: str) -> "asyncio.Future[ChildFailure]":
        return self._jobs.add(self._set_handled, (ChildId(parent.mailbox, id), parent.run))

    def pass_failure_on(self, parent: Claim, id: str) -> "asyncio.Future[ChildFailure]":
        """The parent has failed of it, so it isn't handled after all."""
        return self._jobs.add(self._set_handled, (ChildId(parent.mailbox, id), None))

    def abandon(self, parent: Claim, id: str) -> "asyncio.Future[ChildDoubt | None]":
        return self._jobs.add(self._abandon, ChildId(parent.mailbox, id))

    async def _spawn(self, batch: list[Spawn]) -> dict[int, Any]:
        outcomes = await self._database.transact(partial(_spawn_all, batch))
        announce(self._database.hints, [job.start for job in batch])
        for index, job in enumerate(batch):
            if index not in outcomes:
                self._fence_out(job.execution.claim.token)
        return outcomes

    async def _cancel(self, children: list[stopping.ChildToStop]) -> dict[int, Any]:
        async def cancel(store: Store) -> int:
            keys = await stopping.children_to_stop(store, children=children)
            return await cancel_trees(store, keys, force=False, by_parent=True) if keys else 0

        if await self._database.transact(cancel):
            announce_cancellation(self._database.hints)
        return dict.fromkeys(range(len(children)))

    async def _are_cleaning_up(self, children: list[ChildId]) -> dict[int, bool]:
        found = set(await stopping.children_cleaning_up(self._database, children=children))
        return {index: index in found for index in range(len(children))}

    async def _stop(self, batch: list[tuple[Claim, str]]) -> dict[int, Any]:
        async def stop(store: Store) -> None:
            # One that was forked meanwhile has handed its children over.
            held = set(await lock_runs(store, keys=sorted({claim.run for claim, _ in batch})))
            ours = [(claim, reason) for claim, reason in batch if claim.token in held]
            if timed_out := [claim.run for claim, reason in ours if reason == TIMED_OUT]:
                await cancel_trees(store, timed_out, force=False, reason=TIMED_OUT)
            await cancel_descendants(store, {Parent(claim.mailbox, None) for claim, _ in ours}, force=False)

        await self._database.transact(stop)
        announce_cancellation(self._database.hints)
        return dict.fromkeys(range(len(batch)))

    async def _set_handled(self, batch: list[tuple[ChildId, int | None]]) -> dict[int, ChildFailure]:
        children, parents = zip(*batch, strict=True)
        await ledger.set_handled(self._database, children=children, parents=parents)
        # Read afterwards, so that it sees a fork which the mark had to wait for.
        return await self._standing(list(children))

    async def _abandon(self, children: list[ChildId]) -> dict[int, ChildDoubt | None]:
        await ledger.release_children(self._database, children=children)
        return {index: failure.doubt for index, failure in (await self._standing(children)).items()}

    async def _standing(self, children: list[ChildId]) -> dict[int, ChildFailure]:
        standing = dict.fromkeys(range(len(children)), ChildFailure(False, None))
        for index, is_forked, step, id in await ledger.children_standing(self._database, children=children):
            standing[index] = ChildFailure(is_forked, ChildDoubt(step, id) if step and id else None)
        return standing


async def _spawn_all(batch: list[Spawn], connection: Connection) -> dict[int, Any]:
    """The id or the error for each index in the batch, except where the parent is no longer ours."""
    # A cancellation waits for these locks, and then finds the children.
    held = set(await lock_runs(connection, keys=sorted({job.execution.claim.run for job in batch})))
    jobs = {
        index: job
        for index, job in enumerate(batch)
        if job.execution.claim.token in held and not job.execution.is_closed
    }
    outcomes = await spawn_again(
        connection, {index: job for index, job in jobs.items() if job.execution.claim.generation}
    )
    new = {index: job.start for index, job in jobs.items() if index not in outcomes}
    return outcomes | dict(zip(new, await insert(connection, list(new.values())), strict=True))
