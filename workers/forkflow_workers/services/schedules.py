"""Starts a workflow for each tick of the current version's schedules, and of those made at run time."""

from typing import NoReturn

from forkflow.client.schedules import starts
from forkflow.errors import DatabaseError
from forkflow.log import logger, without_messages
from forkflow.model.middleware import Chain
from forkflow.model.schedule import Schedule
from forkflow.runs.start_middleware import EnteredBatches
from forkflow.runs.starting import Batch, insert
from forkflow.store.connection import Connection
from forkflow.store.database import Database
from forkflow.store.hints import POLL_SECONDS, Hint
from forkflow.store.queries import manage as queries
from forkflow_workers.services.declarations import Declarations
from forkflow_workers.services.outage import repeat


async def tick(database: Database, declarations: Declarations, middleware: Chain) -> NoReturn:
    alarm = database.hints.alarm(Hint.SCHEDULES)
    stuck: set[str] = set()  # such as for a missing key. They stay due, for a worker that can start them.

    async def start_due(connection: Connection) -> None:
        reported = stuck.copy()
        stuck.clear()
        for row in await queries.due_schedules(connection, names=declarations.schedules):
            schedule = Schedule.load(row.definition)
            try:
                ticks, next_at = schedule.due(row.next_at, row.now)
                await _start(connection, starts(schedule, ticks), middleware)
            except DatabaseError:
                raise
            except Exception as error:
                stuck.add(schedule.name)
                if schedule.name not in reported:
                    why = without_messages(error)
                    logger().error("This worker can't start a schedule's tick", schedule=schedule.name, exception=why)
            else:
                await queries.advance_schedule(connection, name=schedule.name, next_at=next_at)

    async def turn() -> None:
        seconds = await queries.seconds_to_next_tick(database, names=declarations.schedules)
        if seconds is not None and seconds <= 0:
            await database.transact(start_due)
            database.hints.announce(Hint.WORK)
        else:
            stuck.clear()
        await alarm.wait_at_most(POLL_SECONDS if seconds is None or stuck else min(max(seconds, 0.01), POLL_SECONDS))

    await repeat("schedules", turn)


async def _start(connection: Connection, ticks: Batch, middleware: Chain) -> None:
    """A tick whose id is taken has already run."""
    with EnteredBatches() as entered:
        batch = []
        for start in ticks:
            try:
                batch.append(entered.enter(middleware.start, start) if middleware.start else start)
            except Exception as refusal:
                logger().error(
                    "Middleware refused a tick", workflow_id=start.run.id, exception=without_messages(refusal)
                )
        entered.leave(batch, await insert(connection, batch))
