"""The chores that every worker does for all of them. There is no leader: each is safe to do at once."""

import asyncio
from typing import NoReturn

from forkflow.client.overview import ACTIVITY_KEPT, report_stranded
from forkflow.errors import WorkflowCrashed
from forkflow.log import logger
from forkflow.model.app import App
from forkflow.model.checkpoint import failure
from forkflow.model.filter import Filter
from forkflow.runs.cancelling import announce_cancellation, stop_overdue
from forkflow.runs.purging import purge, purge_histories
from forkflow.store.database import Database
from forkflow.store.hints import POLL_SECONDS, Hint
from forkflow.store.queries import wake as queries
from forkflow.store.queries.manage import forget_recoveries
from forkflow.store.queries.overview import forget_tallies
from forkflow.store.queries.stopping import overdue
from forkflow.store.queries.upgrade import forget_old_upgrades
from forkflow.store.queries.worker import expire_workers
from forkflow.store.queries.worker import reap as take_back
from forkflow_workers.services.declarations import Declarations
from forkflow_workers.services.lease import Lease
from forkflow_workers.services.outage import repeat

_BATCH = 5000
_STOPPED_AT_ONCE = 500
_LEAST_TIMEOUT_POLL_SECONDS = 0.05
_LOCKED_SECONDS = 0.005
_RETENTION_SECONDS = 300.0
_REPORT_SECONDS = 300.0

_CRASHED = failure(
    WorkflowCrashed(
        "The worker died or gave up each time that it ran this workflow. Look for a step that exits, runs out of "
        "memory or blocks the event loop, then fork the workflow."
    )
)


async def reap(database: Database, lease: Lease) -> NoReturn:
    """Requeue the workflows of workers whose leases ran out."""

    async def turn() -> None:
        await expire_workers(database, worker=lease.worker, lease=lease.seconds)
        if reaped := await take_back(database, error=_CRASHED.error, cause=_CRASHED.cause):
            logger().warning("Took back the workflows of a worker that is gone", count=len(reaped))
            for id, status in reaped:
                if status == "ERROR":
                    logger().error("Workflow failed: it keeps killing its workers", workflow_id=id)
            database.hints.announce(Hint.REAPED)
            database.hints.announce(Hint.FINISHED)
        await asyncio.sleep(min(lease.seconds / 8, POLL_SECONDS))

    await repeat("reaper", turn)


async def wake(database: Database) -> NoReturn:
    """Make workflows claimable when their time comes."""
    alarm = database.hints.alarm(Hint.DELAYED)

    async def turn() -> None:
        woken, seconds_to_next = await queries.wake(database, limit=_BATCH)
        if woken:
            database.hints.announce(Hint.WORK)
        if woken < _BATCH:
            await alarm.wait_at_most(min(max(seconds_to_next or POLL_SECONDS, 0.01), POLL_SECONDS))

    await repeat("waker", turn)


async def enforce_timeouts(database: Database) -> NoReturn:
    """Also for workflows that no worker can claim."""
    alarm = database.hints.alarm(Hint.DELAYED)

    async def turn() -> None:
        if await overdue(database, limit=1):  # a look costs less than a transaction
            await database.transact(lambda store: stop_overdue(store, _STOPPED_AT_ONCE))
            announce_cancellation(database.hints)
        else:
            await asyncio.sleep(_LEAST_TIMEOUT_POLL_SECONDS)
            await alarm.wait_at_most(POLL_SECONDS)

    await repeat("timeouts", turn)


async def deliver_wakeups(database: Database) -> NoReturn:
    """Signal the workflows that have a new message, or a child that has ended."""
    alarm = database.hints.alarm(Hint.WAKEUP, Hint.REAPED)

    async def turn() -> None:
        numbered = await queries.number_messages(database, limit=_BATCH)
        news = await queries.deliver_wakeups(database, limit=_BATCH)
        for hint in [Hint.WORK] * bool(news.woke) + [Hint.SIGNALLED] * bool(news.signalled):
            database.hints.announce(hint)
        if _BATCH not in (numbered, news.delivered):
            await alarm.wait_at_most(_LOCKED_SECONDS if news.delivered < news.found else POLL_SECONDS)

    await repeat("wakeups", turn)


async def apply_retention(database: Database, app: App, declarations: Declarations) -> NoReturn:
    async def turn() -> None:
        if not (declarations.is_current and (policy := app.retention_policy)):
            await asyncio.sleep(POLL_SECONDS)
            return
        await purge(database, Filter(workflow=list(app.workflows)), *policy)
        await purge_histories(database, list(app.workflows), *policy)
        await forget_recoveries(database, age=policy.seconds)
        await asyncio.sleep(min(max(policy.seconds / 10, 1), _RETENTION_SECONDS))

    await repeat("retention", turn)


async def report(database: Database) -> NoReturn:
    async def turn() -> None:
        await asyncio.sleep(_REPORT_SECONDS)
        await report_stranded(database)
        await forget_tallies(database, days=ACTIVITY_KEPT.days)
        await forget_old_upgrades(database)

    await repeat("reporter", turn)
