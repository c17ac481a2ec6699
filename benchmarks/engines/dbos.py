"""DBOS, through its Python API, its SQL enqueue function and its private batch fork."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, NamedTuple

import sqlalchemy
from dbos import DBOS, DBOSClient, EnqueueOptions

from benchmarks import workload
from benchmarks.engines.protocol import Enqueue, ForkFailures, Setting, StartAndAwait, ways
from benchmarks.real_billing import REAL, Invoice
from benchmarks.rig import copying, database
from benchmarks.workload import Document, Order, world

NAME = "DBOS"
DISTRIBUTIONS = ("dbos", "psycopg")
FORKS_IN_PLACE, HAS_LEDGER = False, False
COUNT_BY_STATUS_SQL = "SELECT status, count(*) FROM dbos.workflow_status GROUP BY status"
ANY_UNFINISHED_SQL = "SELECT EXISTS (SELECT FROM dbos.workflow_status WHERE status IN ('ENQUEUED', 'PENDING'))"
COUNT_CHECKPOINTS_OF_SUCCESSES_SQL = """
    SELECT count(*) FROM dbos.operation_outputs AS step
    JOIN dbos.workflow_status AS workflow USING (workflow_uuid)
    WHERE workflow.status = 'SUCCESS' AND step.error IS NULL
"""

APP = QUEUE = "billing"
VERSION = "v1"
QUEUE_POLL_SECONDS = 0.02
RESULT_POLL_SECONDS = 0.002
FORK_FROM_STEP = workload.FAILING_STEP_INDEX + 1  # DBOS counts from 1
STATUSES = {"ENQUEUED": "PENDING", "PENDING": "RUNNING"}

durable_steps = [DBOS.step()(step) for step in workload.STEPS]


@DBOS.workflow(name="bill")
async def bill(customer: str, period: str) -> Document:
    return await workload.bill(durable_steps, customer, period)


real_steps = [DBOS.step()(step) for step in REAL.steps]


@DBOS.workflow(name=REAL.name)
async def real_bill(customer: str, period: str) -> Invoice:
    return await workload.bill(real_steps, customer, period)


class Link(NamedTuple):
    client: DBOSClient
    pool: sqlalchemy.Engine


Send = Callable[[Link, Sequence[Any]], None]


@asynccontextmanager
async def connect(url: str, connections: int = 5) -> AsyncIterator[Link]:
    # The client's own pool would ping the server before every call.
    pool = sqlalchemy.create_engine(
        sqlalchemy.make_url(url).set(drivername="postgresql+psycopg"), pool_size=connections
    )
    client = DBOSClient(system_database_engine=pool, application_name=APP)
    try:
        yield Link(client, pool)
    finally:
        client.destroy()
        pool.dispose()


async def install(url: str) -> None:
    DBOS.migrate(url)


async def read_results(url: str) -> list[Any]:
    async with connect(url) as link:
        return [each.output for each in link.client.list_workflows(status="SUCCESS", load_input=False)]


async def multiply(url: str, times: int) -> None:
    tables = ("workflow_status", "workflow_input", "workflow_output", "operation_outputs")
    changes = {f"dbos.{table}": {"workflow_uuid": "workflow_uuid || '.' || copy"} for table in tables}
    await copying.multiply_rows(url, changes, times)


def options_for(order: Order) -> EnqueueOptions:
    return EnqueueOptions(
        workflow_name=world.billing.name, queue_name=QUEUE, workflow_id=order.workflow_id, app_version=VERSION
    )


def enqueue_one(link: Link, order: Order) -> None:
    link.client.enqueue(options_for(order), order.customer, order.period)


def enqueue_in_transaction(link: Link, orders: Sequence[Order]) -> None:
    with link.pool.begin() as transaction:
        for order in orders:
            link.client.enqueue_in_transaction(transaction, options_for(order), order.customer, order.period)


def enqueue_by_sql(link: Link, orders: Sequence[Order]) -> None:
    with link.pool.begin() as transaction:
        transaction.exec_driver_sql(
            """SELECT count(dbos.enqueue_workflow(%s, %s, ARRAY[item -> 1, item -> 2],
                   workflow_id => item ->> 0, app_version => %s, application_name => %s))
               FROM json_array_elements(%s::json) AS item""",
            (world.billing.name, QUEUE, VERSION, APP, json.dumps(orders)),
        )


def fork_one(link: Link, workflow_id: str) -> None:
    link.client.fork_workflow(workflow_id, FORK_FROM_STEP, application_version=VERSION, queue_name=QUEUE)


def fork_in_batches(size: int, link: Link, workflow_ids: Sequence[str]) -> None:
    """The cost of a fork grows with the size of its batch."""
    for start in range(0, len(workflow_ids), size):
        batch = list(workflow_ids[start : start + size])
        link.client._sys_db.fork_workflow(
            batch,
            [f"{workflow_id}-fork" for workflow_id in batch],
            [FORK_FROM_STEP] * len(batch),
            application_version=VERSION,
            queue_name=QUEUE,
        )


@asynccontextmanager
async def sender(url: str, *, send: Send, connections: int) -> AsyncIterator[Enqueue]:
    # DBOS takes over the loop's default executor, and shuts it down with the worker.
    with ThreadPoolExecutor(connections) as threads:

        async def send_in_thread(link: Link, items: Sequence[Any]) -> None:
            await asyncio.wrap_future(threads.submit(send, link, items))

        async with database.open_many(connect, url, connections) as links:
            yield partial(database.share_out, send_in_thread, links)


@asynccontextmanager
async def caller(url: str, *, send: Callable[[Link, Any], None], connections: int) -> AsyncIterator[Enqueue]:
    """Its async methods also run the plain ones in threads."""
    with ThreadPoolExecutor(connections) as threads:
        async with connect(url, connections) as link:
            yield partial(database.call_singly, [lambda item: asyncio.wrap_future(threads.submit(send, link, item))])


@asynccontextmanager
async def forker(url: str, *, through: Any = sender, **options: Any) -> AsyncIterator[ForkFailures]:
    failed = await database.fetch(url, "SELECT workflow_uuid FROM dbos.workflow_status WHERE status = 'ERROR'")
    async with through(url, **options) as fork:
        yield partial(fork, [workflow_id for (workflow_id,) in failed])


@asynccontextmanager
async def worker(
    url: str, *, concurrency: int, threads: int, queue: str = QUEUE, version: str = VERSION, **limits: Any
) -> AsyncIterator[None]:
    # A queue registered after launch would sit idle for up to a second.
    async with connect(url) as link:
        link.client.register_queue(
            queue, worker_concurrency=concurrency, polling_interval_sec=QUEUE_POLL_SECONDS, **limits
        )
    DBOS(
        config={
            "name": APP,
            "system_database_url": url,
            "application_version": version,
            "executor_id": f"worker-{os.getpid()}",
            "max_executor_threads": threads,
            "sys_db_pool_size": threads + 4,  # its background threads need connections too
            "db_engine_kwargs": {"pool_pre_ping": False},
            "enable_otlp": False,
        }
    )
    DBOS.launch()
    try:
        # Any async call hands this launch's threads to the loop, which may still hold the last one's.
        await DBOS.retrieve_queue_async(queue)
        yield
    finally:
        DBOS.destroy()


@asynccontextmanager
async def round_trip(url: str, *, queued: bool) -> AsyncIterator[StartAndAwait]:
    start = partial(DBOS.enqueue_workflow_async, QUEUE) if queued else DBOS.start_workflow_async

    async def start_and_await(order: Order) -> Document:
        handle = await start(bill, order.customer, order.period)
        return await handle.get_result(polling_interval_sec=RESULT_POLL_SECONDS)

    async with worker(url, concurrency=100, threads=4):
        yield start_and_await


WORKERS = {
    f"concurrency {concurrency}, threads {threads}": Setting(
        400, partial(worker, concurrency=concurrency, threads=threads)
    )
    for concurrency, threads in ((100, 4), (300, 32), (50, 2), (300, 2), (100, 8))
}
ENQUEUERS = ways("enqueue_in_transaction", 6500, sender, enqueue_in_transaction, 1, 2)
SQL_ENQUEUERS = ways("enqueue_workflow over an array", 45_000, sender, enqueue_by_sql, 2, 4)
SINGLE_ENQUEUERS = ways("enqueue", 3000, caller, enqueue_one, 2, 8, 32)
FORKERS = {
    **ways("private _sys_db.fork_workflow by 100", 2500, forker, partial(fork_in_batches, 100), 2, 1),
    **ways("private _sys_db.fork_workflow by 50", 2500, forker, partial(fork_in_batches, 50), 2),
}
SQL_FORKERS: dict[str, Setting[ForkFailures]] = {}
SINGLE_FORKERS = ways("fork_workflow", 400, partial(forker, through=caller), fork_one, 2, 8, 32)
ROUND_TRIPS = {
    NAME: Setting(100, partial(round_trip, queued=True)),
    f"{NAME} unqueued": Setting(100, partial(round_trip, queued=False)),
}
