"""How the whole system stands: the database, the workers, what they got done, and what none of them can run."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil

from forkflow.errors import InvalidArgument
from forkflow.limits import Duration, seconds
from forkflow.log import logger
from forkflow.store.database import Database

ACTIVITY_KEPT = timedelta(days=31)


@dataclass(frozen=True)
class DatabaseInfo:
    address: str  # without credentials
    schema: str
    schema_version: int
    server_version: str
    is_pooled: bool


@dataclass(frozen=True)
class WorkerInfo:
    id: int
    version: str
    workflows: list[str]
    queues: list[str] | None  # None for every queue
    process: str  # host:pid
    started_at: datetime
    running: int


@dataclass(frozen=True)
class Activity:
    """The workflows that ended in the stretch of time that begins `at`."""

    at: datetime
    succeeded: int
    failed: int


@dataclass(frozen=True)
class Stranded:
    """PENDING or WAITING workflows that no live worker can run."""

    workflow: str
    version: str | None
    queue: str
    count: int


async def describe_database(database: Database) -> DatabaseInfo:
    server = database.server
    ((schema_version,),) = await database.fetch("schema_version")
    major, minor = divmod((await database.fetch("probe"))[0]["server_version"], 10_000)
    address = str(server).removeprefix("the database ")
    return DatabaseInfo(address, server.schema, schema_version, f"{major}.{minor}", server.is_pooled)


async def read_activity(database: Database, since: Duration, step: Duration) -> list[Activity]:
    span, width = seconds("since", since), seconds("step", step)
    if width % 60 or max(span, width) > ACTIVITY_KEPT.total_seconds():
        raise InvalidArgument(f"Activity is counted in whole minutes, and kept for {ACTIVITY_KEPT.days} days.")
    return [
        Activity(*row) for row in await database.fetch("activity", count=ceil(span / width), minutes=int(width // 60))
    ]


async def find_stranded(database: Database, count_to: int | None = None) -> list[Stranded]:
    return [Stranded(*row) for row in await database.fetch("stranded", count_to=count_to)]


async def report_stranded(database: Database) -> None:
    for lane in await find_stranded(database):
        logger().warning(
            "No live worker can run these workflows; start one, or fork them to a live version", **vars(lane)
        )
