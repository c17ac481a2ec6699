"""Absurd, through its Python SDK and its SQL functions. It has no fork, so it retries in place."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from absurd_sdk import AsyncAbsurd, AsyncTaskContext
from absurdctl import BUNDLED_SCHEMA_SQL
from psycopg import AsyncConnection
from psycopg.types.json import Jsonb

from benchmarks import database, workload
from benchmarks.engines.protocol import Enqueue, ForkFailures, Setting, StoredWorkflow
from benchmarks.workload import Document, Order, Step

DISTRIBUTION = "absurd-sdk"
FORKS_IN_PLACE = True
ANY_UNFINISHED_SQL = "SELECT EXISTS (SELECT FROM absurd.t_billing WHERE state IN ('pending', 'running'))"
COUNT_CHECKPOINTS_OF_SUCCESSES_SQL = """
    SELECT count(*) FROM absurd.c_billing JOIN absurd.t_billing AS task USING (task_id)
    WHERE task.state = 'completed'
"""

QUEUE = "billing"
CLAIM_SIZE = 20
STATUSES = {"pending": "PENDING", "completed": "SUCCESS", "failed": "ERROR"}

Connection = AsyncConnection[Any]
Send = Callable[[Connection, Sequence[Any]], Coroutine[Any, Any, None]]


async def bill(params: Document, context: AsyncTaskContext) -> Document:
    def run_durably(step: Step, *arguments: object) -> Awaitable[Document]:
        return context.step(step.__name__, partial(step, *arguments))

    return await workload.bill([partial(run_durably, step) for step in workload.STEPS], **params)


def params_of(order: Order) -> Document:
    return {"customer": order.customer, "period": order.period}


def client_on(connection: Connection) -> AsyncAbsurd:
    client = AsyncAbsurd(connection, queue_name=QUEUE, default_max_attempts=1)
    client.register_task("bill")(bill)
    return client


@asynccontextmanager
async def connect(url: str) -> AsyncIterator[Connection]:
    async with await AsyncConnection.connect(url, autocommit=True) as connection:
        yield connection


async def install(url: str) -> None:
    async with connect(url) as connection:
        await connection.execute(BUNDLED_SCHEMA_SQL)
        await client_on(connection).create_queue()


async def read_workflows(url: str) -> list[StoredWorkflow]:
    rows = await database.fetch(url, "SELECT state, completed_payload FROM absurd.t_billing")
    return [StoredWorkflow(STATUSES.get(state, state), result) for state, result in rows]


async def spawn_by_sdk(connection: Connection, orders: Sequence[Order]) -> None:
    client = client_on(connection)
    async with connection.transaction():
        for order in orders:
            await client.spawn("bill", params_of(order))


async def spawn_by_sql(connection: Connection, orders: Sequence[Order]) -> None:
    await connection.execute(
        """SELECT count(*) FROM jsonb_array_elements(%s) AS params,
           absurd.spawn_task(%s, 'bill', params, '{"max_attempts": 1}')""",
        (Jsonb([params_of(order) for order in orders]), QUEUE),
    )


async def retry_by_sdk(connection: Connection, task_ids: Sequence[str]) -> None:
    client = client_on(connection)
    async with connection.transaction():
        for task_id in task_ids:
            await client.retry_task(task_id)


async def retry_by_sql(connection: Connection, task_ids: Sequence[str]) -> None:
    await connection.execute(
        "SELECT count(*) FROM unnest(%s::uuid[]) AS id, absurd.retry_task(%s, id)", (task_ids, QUEUE)
    )


@asynccontextmanager
async def sender(url: str, *, send: Send, connections: int) -> AsyncIterator[Enqueue]:
    async with database.open_many(connect, url, connections) as opened:
        yield partial(database.share_out, send, opened)


@asynccontextmanager
async def retrier(url: str, *, send: Send, connections: int) -> AsyncIterator[ForkFailures]:
    failed = await database.fetch(url, "SELECT task_id::text FROM absurd.t_billing WHERE state = 'failed'")
    async with sender(url, send=send, connections=connections) as retry:
        yield partial(retry, [task_id for (task_id,) in failed])


@asynccontextmanager
async def worker(url: str, *, connections: int) -> AsyncIterator[None]:
    async with database.open_many(connect, url, connections) as opened, asyncio.TaskGroup() as group:
        clients = [client_on(connection) for connection in opened]
        for client in clients:
            # A client has one connection, so running its tasks side by side would only add lock waits.
            group.create_task(client.start_worker(concurrency=1, batch_size=CLAIM_SIZE, poll_interval=0.02))
        yield
        for client in clients:
            client.stop_worker()


ENQUEUERS = {
    f"{way}, connections {connections}": Setting(count, partial(sender, send=send, connections=connections))
    for way, send, count, connections in (
        ("SQL spawn_task over an array", spawn_by_sql, 10_000, 2),
        ("SQL spawn_task over an array", spawn_by_sql, 10_000, 4),
        ("spawn in a transaction", spawn_by_sdk, 3_000, 2),
        ("spawn in a transaction", spawn_by_sdk, 3_000, 6),
    )
}
WORKERS = {
    f"connections {connections}": Setting(960, partial(worker, connections=connections)) for connections in (4, 2, 3, 6)
}
FORKERS = {
    f"{way}, connections {connections}": Setting(960, partial(retrier, send=send, connections=connections))
    for way, send, connections in (
        ("SQL retry_task (in place) over an array", retry_by_sql, 2),
        ("SQL retry_task (in place) over an array", retry_by_sql, 4),
        ("retry_task (in place) in a transaction", retry_by_sdk, 4),
    )
}
