"""How the whole system stands: the database, the workers, what they got done, and what none of them can run."""

from dataclasses import dataclass
from datetime import timedelta
from math import ceil

from forkflow.errors import InvalidArgument, NotFound
from forkflow.limits import Duration, check_name, seconds
from forkflow.log import logger
from forkflow.model.info import Activity
from forkflow.store.database import Database
from forkflow.store.queries.migration import applied_migrations
from forkflow.store.queries.overview import activity, stranded, workers
from forkflow.store.queries.setup import probe

ACTIVITY_KEPT = timedelta(days=31)


@dataclass(frozen=True)
class DatabaseInfo:
    """The database that a client is connected to.

    Attributes:
        address: Where it is, without credentials.
        schema: The schema that holds Forkflow's tables.
        schema_version: The number of its latest migration.
        server_version: PostgreSQL's version.
        is_pooled: Whether the connection goes through a pooler such as PgBouncer.
    """

    address: str
    schema: str
    schema_version: int
    server_version: str
    is_pooled: bool


async def describe_database(database: Database) -> DatabaseInfo:
    server = database.server
    schema_version = (await applied_migrations(database))[-1].number
    major, minor = divmod((await probe(database)).server_version, 10_000)
    address = str(server).removeprefix("the database ")
    return DatabaseInfo(address, server.schema, schema_version, f"{major}.{minor}", server.is_pooled)


async def read_activity(database: Database, since: Duration, step: Duration) -> list[Activity]:
    span, width = seconds("since", since), seconds("step", step)
    if width % 60 or max(span, width) > ACTIVITY_KEPT.total_seconds():
        raise InvalidArgument(f"Activity is counted in whole minutes, and kept for {ACTIVITY_KEPT.days} days.")
    return await activity(database, count=ceil(span / width), minutes=int(width // 60))


async def live_version(database: Database, version: str) -> str:
    live = sorted({worker.version for worker in await workers(database)})
    if check_name("A version", version) not in live:
        raise NotFound(f"Version {version!r} has no live worker. Start one first. Live: {', '.join(live) or 'none'}.")
    return version


async def report_stranded(database: Database) -> None:
    for lane in await stranded(database, count_to=None):
        logger().warning(
            "No live worker can run these workflows; start one, or upgrade them to a live version", **vars(lane)
        )
