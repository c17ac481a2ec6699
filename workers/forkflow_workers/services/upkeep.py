"""The chores that every worker does for all of them. There is no leader: each is safe to do at once."""

import asyncio
from typing import NoReturn

from forkflow.client.filter import Filter
from forkflow.client.overview import ACTIVITY_KEPT, report_stranded
from forkflow.client.purging import purge
from forkflow.definitions.app import Retention
from forkflow.errors import WorkflowCrashed
from forkflow.log import logger
from forkflow.replay.checkpoint import failure
from forkflow.store.database import Database
from forkflow.store.hints import POLL_SECONDS, Topic
from forkflow_workers.services.lease import Lease
from forkflow_workers.services.outage import repeat

_BATCH = 5000
_LOCKED_SECONDS = 0.005
_RETENTION_SECONDS = 300.0
_REPORT_SECONDS = 300.0

_CRASHED = failure(
    WorkflowCrashed(
        "The worker's process died each time that it ran this workflow, also when it was the newest thing "
        "running there. Look for a step that exits or runs out of memory, then fork the workflow."
    )
)


async def reap(database: Database, lease: Lease) -> NoReturn:
    """Requeue the workflows of workers whose leases ran out."""

    async def turn() -> None:
        await database.fetch("expire_workers", worker=lease.worker, lease=lease.seconds)
        if reaped := await database.fetch("reap", error=_CRASHED.error, cause=_CRASHED.cause):
            logger().warning("Took back the workflows of a worker that is gone", count=len(reaped))
            for id, status in reaped:
                if status == "ERROR":
                    logger().error("Workflow failed: it keeps killing its workers", workflow_id=id)
            database.hints.announce(Topic.REAPED)
            database.hints.announce(Topic.FINISHED)
        await asyncio.sleep(min(lease.seconds / 8, POLL_SECONDS))

    await repeat("reaper", turn)


async def wake(database: Database) -> NoReturn:
    """Make workflows claimable when their time comes."""
    alarm = database.hints.alarm(Topic.DELAYED)

    async def turn() -> None:
        ((woken, seconds_to_next),) = await database.fetch("wake", limit=_BATCH)
        if woken:
            database.hints.announce(Topic.WORK)
        if woken < _BATCH:
            await alarm.wait_at_most(min(max(seconds_to_next or POLL_SECONDS, 0.01), POLL_SECONDS))

    await repeat("waker", turn)


async def answer_doorbells(database: Database) -> NoReturn:
    """Signal the workflows that have a new message, or a child that has ended."""
    alarm = database.hints.alarm(Topic.DOORBELL, Topic.REAPED)

    async def turn() -> None:
        ((numbered,),) = await database.fetch("number_messages", limit=_BATCH)
        ((answered, rung, woke, signalled),) = await database.fetch("ring", limit=_BATCH)
        for topic in [Topic.WORK] * bool(woke) + [Topic.SIGNALLED] * bool(signalled):
            database.hints.announce(topic)
        if _BATCH not in (numbered, answered):
            await alarm.wait_at_most(_LOCKED_SECONDS if answered < rung else POLL_SECONDS)

    await repeat("doorbells", turn)


async def apply_retention(database: Database, workflows: list[str], policy: Retention) -> NoReturn:
    async def turn() -> None:
        await purge(database, Filter(workflow=workflows), *policy)
        await database.fetch("forget_recoveries", age=policy.seconds)
        await asyncio.sleep(min(max(policy.seconds / 10, 1), _RETENTION_SECONDS))

    await repeat("retention", turn)


async def report(database: Database) -> NoReturn:
    async def turn() -> None:
        await asyncio.sleep(_REPORT_SECONDS)
        await report_stranded(database)
        await database.fetch("forget_tallies", days=ACTIVITY_KEPT.days)

    await repeat("reporter", turn)
