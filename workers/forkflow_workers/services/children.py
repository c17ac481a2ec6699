"""Spawns and cancels children for all of a worker's executions, in order and in batches."""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, NoReturn

from forkflow.errors import ForkflowError
from forkflow.forks.respawning import spawn_again
from forkflow.model.start import Start
from forkflow.replay.execution import Execution
from forkflow.runs.cancelling import announce_cancellation, cancel_descendants, cancel_trees
from forkflow.runs.starting import announce, insert
from forkflow.store.connection import Connection
from forkflow.store.database import Database
from forkflow.store.queries import start as queries
from forkflow.store.queries.client import Parent
from forkflow.store.statements import BATCH_CHARACTERS
from forkflow_workers.services.outage import repeat

_BATCH = 1000


class Spawn(NamedTuple):
    execution: Execution
    start: Start
    done: "asyncio.Future[Any]"


class Cancel(NamedTuple):
    mailbox: int
    id: str | None
    done: "asyncio.Future[Any]"


class Children:
    def __init__(self, database: Database, fence_out: Callable[[int], None]) -> None:
        self._database, self._fence_out = database, fence_out
        self._jobs: deque[Spawn | Cancel] = deque()
        self._has_work = asyncio.Event()

    def spawn(self, execution: Execution, start: Start) -> "asyncio.Future[str]":
        return self._add(partial(Spawn, execution, start))

    def cancel(self, mailbox: int, id: str | None) -> "asyncio.Future[Any]":
        return self._add(partial(Cancel, mailbox, id))

    async def run(self) -> NoReturn:
        await repeat("children", self._turn)

    def _add(self, job: Callable[["asyncio.Future[Any]"], Spawn | Cancel]) -> "asyncio.Future[Any]":
        self._jobs.append(job(asyncio.get_running_loop().create_future()))
        self._has_work.set()
        return self._jobs[-1].done

    async def _turn(self) -> None:
        await self._has_work.wait()
        batch = self._next_batch()
        if isinstance(batch[0], Spawn):
            outcomes = await self._database.transact(partial(self._spawn, batch))
            announce(self._database.hints, [job.start for job in batch])
        else:
            outcomes = await self._database.transact(partial(self._cancel, batch))
            announce_cancellation(self._database.hints)
        for index, job in enumerate(batch):
            self._jobs.popleft()
            if index not in outcomes:
                self._fence_out(job.execution.claim.token)
            elif not job.done.done():
                outcome = outcomes[index]
                (job.done.set_exception if isinstance(outcome, ForkflowError) else job.done.set_result)(outcome)
        if not self._jobs:
            self._has_work.clear()

    def _next_batch(self) -> list[Any]:
        batch: list[Any] = []
        size = 0
        for job in islice(self._jobs, _BATCH):
            if type(job) is not type(self._jobs[0]) or size >= BATCH_CHARACTERS:
                break
            batch.append(job)
            size += len(job.start.run.input) if isinstance(job, Spawn) else 0
        return batch

    async def _cancel(self, batch: list[Cancel], connection: Connection) -> dict[int, Any]:
        keys = await queries.own_children(connection, children=[queries.ChildId(job.mailbox, job.id) for job in batch])
        await cancel_trees(connection, keys, by_parent=True)
        await cancel_descendants(connection, {Parent(job.mailbox, None) for job in batch if job.id is None})
        return dict.fromkeys(range(len(batch)))

    async def _spawn(self, batch: list[Spawn], connection: Connection) -> dict[int, Any]:
        """The id or the error for each index in the batch, except where the parent is no longer ours."""
        # A cancellation waits for these locks, and then finds the children.
        held = set(await queries.lock_runs(connection, keys=sorted({job.execution.claim.run for job in batch})))
        jobs = {
            index: job
            for index, job in enumerate(batch)
            if job.execution.claim.token in held and not job.execution.is_closed
        }
        outcomes = await spawn_again(
            connection, {index: job[:2] for index, job in jobs.items() if job.execution.claim.generation}
        )
        new = {index: job.start for index, job in jobs.items() if index not in outcomes}
        return outcomes | dict(zip(new, await insert(connection, list(new.values())), strict=True))
