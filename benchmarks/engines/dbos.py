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

from benchmarks import database, workload
from benchmarks.engines.protocol import Enqueue, ForkFailures, Setting, StoredWorkflow
from benchmarks.workload import Document, Order

DISTRIBUTION = "dbos"
FORKS_IN_PLACE = False
ANY_UNFINISHED_SQL = "SELECT EXISTS (SELECT FROM dbos.workflow_status WHERE status IN ('ENQUEUED', 'PENDING'))"
COUNT_CHECKPOINTS_OF_SUCCESSES_SQL = """
    SELECT count(*) FROM dbos.operation_outputs AS step
    JOIN dbos.workflow_status AS workflow USING (workflow_uuid)
    WHERE workflow.status = 'SUCCESS' AND step.error IS NULL
"""

APP = QUEUE = "billing"
VERSION = "v1"
FORK_FROM_STEP = workload.FAILING_STEP_INDEX + 1  # DBOS counts from 1
STATUSES = {"ENQUEUED": "PENDING", "PENDING": "RUNNING"}

durable_steps = [DBOS.step()(step) for step in workload.STEPS]


@DBOS.workflow(name="bill")
async def bill(customer: str, period: str) -> Document:
    return await workload.bill(durable_steps, customer, period)


class Link(NamedTuple):
    client: DBOSClient
    pool: sqlalchemy.Engine


Send = Callable[[Link, Sequence[Any]], None]


@asynccontextmanager
async def connect(url: str) -> AsyncIterator[Link]:
    # The client's own pool would ping the server before every call.
    pool = sqlalchemy.create_engine(sqlalchemy.make_url(url).set(drivername="postgresql+psycopg"))
    client = DBOSClient(system_database_engine=pool, application_name=APP)
    try:
        yield Link(client, pool)
    finally:
        client.destroy()
        pool.dispose()


async def install(url: str) -> None:
    DBOS.migrate(url)


async def read_workflows(url: str) -> list[StoredWorkflow]:
    async with connect(url) as link:
        found = link.client.list_workflows(load_input=False)
    return [StoredWorkflow(STATUSES.get(each.status, each.status), each.output) for each in found]


def enqueue_in_transaction(link: Link, orders: Sequence[Order]) -> None:
    with link.pool.begin() as transaction:
        for order in orders:
            options = EnqueueOptions(
                workflow_name="bill", queue_name=QUEUE, workflow_id=order.workflow_id, app_version=VERSION
            )
            link.client.enqueue_in_transaction(transaction, options, order.customer, order.period)


def enqueue_by_sql(link: Link, orders: Sequence[Order]) -> None:
    with link.pool.begin() as transaction:
        transaction.exec_driver_sql(
            """SELECT count(dbos.enqueue_workflow('bill', %s, ARRAY[item -> 1, item -> 2],
                   workflow_id => item ->> 0, app_version => %s, application_name => %s))
               FROM json_array_elements(%s::json) AS item""",
            (QUEUE, VERSION, APP, json.dumps(orders)),
        )


def fork_each(link: Link, workflow_ids: Sequence[str]) -> None:
    for workflow_id in workflow_ids:
        link.client.fork_workflow(workflow_id, FORK_FROM_STEP, application_version=VERSION, queue_name=QUEUE)


def fork_batch(link: Link, workflow_ids: Sequence[str]) -> None:
    link.client._sys_db.fork_workflow(
        list(workflow_ids),
        [f"{workflow_id}-fork" for workflow_id in workflow_ids],
        [FORK_FROM_STEP] * len(workflow_ids),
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
async def forker(url: str, *, send: Send, connections: int) -> AsyncIterator[ForkFailures]:
    failed = await database.fetch(url, "SELECT workflow_uuid FROM dbos.workflow_status WHERE status = 'ERROR'")
    async with sender(url, send=send, connections=connections) as fork:
        yield partial(fork, [workflow_id for (workflow_id,) in failed])


@asynccontextmanager
async def worker(url: str, *, concurrency: int, threads: int) -> AsyncIterator[None]:
    # A queue registered after launch would sit idle for up to a second.
    async with connect(url) as link:
        link.client.register_queue(QUEUE, worker_concurrency=concurrency, polling_interval_sec=0.02)
    DBOS(
        config={
            "name": APP,
            "system_database_url": url,
            "application_version": VERSION,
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
        await DBOS.retrieve_queue_async(QUEUE)
        yield
    finally:
        DBOS.destroy()


ENQUEUERS = {
    f"{way}, connections {connections}": Setting(count, partial(sender, send=send, connections=connections))
    for way, send, count, connections in (
        ("SQL enqueue_workflow over an array", enqueue_by_sql, 20_000, 2),
        ("SQL enqueue_workflow over an array", enqueue_by_sql, 20_000, 4),
        ("enqueue_in_transaction", enqueue_in_transaction, 1_500, 1),
        ("enqueue_in_transaction", enqueue_in_transaction, 1_500, 2),
    )
}
WORKERS = {
    f"concurrency {concurrency}, threads {threads}": Setting(
        500, partial(worker, concurrency=concurrency, threads=threads)
    )
    for concurrency, threads in ((100, 4), (50, 2), (300, 2), (100, 8), (300, 32))
}
FORKERS = {
    f"{way}, connections {connections}": Setting(count, partial(forker, send=send, connections=connections))
    for way, send, count, connections in (
        ("private batch _sys_db.fork_workflow", fork_batch, 500, 1),
        ("private batch _sys_db.fork_workflow", fork_batch, 500, 2),
        ("fork_workflow", fork_each, 200, 2),
    )
}
