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

from benchmarks import workload
from benchmarks.engines.protocol import Enqueue, ForkFailures, Setting, StartAndAwait, ways
from benchmarks.real_billing import REAL, Invoice
from benchmarks.rig import copying, database
from benchmarks.workload import Document, Order, Step, world

NAME = "Absurd"
DISTRIBUTIONS = ("absurd-sdk", "psycopg")
FORKS_IN_PLACE, HAS_LEDGER = True, False
COUNT_BY_STATUS_SQL = "SELECT state, count(*) FROM absurd.t_billing GROUP BY state"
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
Call = Callable[[AsyncAbsurd, Any], Awaitable[object]]


async def bill(params: Document, context: AsyncTaskContext) -> Document:
    def run_durably(step: Step, *arguments: object) -> Awaitable[Document]:
        return context.step(step.__name__, partial(step, *arguments))

    return await workload.bill([partial(run_durably, step) for step in workload.STEPS], **params)


async def real_bill(params: Document, context: AsyncTaskContext) -> Document:
    """Absurd stores JSON, so its users dump and validate their models."""

    async def run_durably(step: Step, *arguments: object) -> Invoice:
        async def run() -> Document:
            return (await step(*arguments)).model_dump(mode="json")

        return Invoice.model_validate(await context.step(step.__name__, run))

    return (await workload.bill([partial(run_durably, step) for step in REAL.steps], **params)).model_dump(mode="json")


def params_of(order: Order) -> Document:
    return {"customer": order.customer, "period": order.period}


def client_on(connection: Connection) -> AsyncAbsurd:
    client = AsyncAbsurd(connection, queue_name=QUEUE, default_max_attempts=1)
    client.register_task("bill")(bill)
    client.register_task(REAL.name)(real_bill)
    return client


@asynccontextmanager
async def connect(url: str) -> AsyncIterator[Connection]:
    async with await AsyncConnection.connect(url, autocommit=True) as connection:
        yield connection


async def install(url: str) -> None:
    async with connect(url) as connection:
        await connection.execute(BUNDLED_SCHEMA_SQL)
        await client_on(connection).create_queue()


async def read_results(url: str) -> list[Any]:
    rows = await database.fetch(url, "SELECT completed_payload FROM absurd.t_billing WHERE state = 'completed'")
    return [result for (result,) in rows]


async def multiply(url: str, times: int) -> None:
    def renumbered(*columns: str) -> dict[str, str]:
        # Its ids are in the order of time, and these stay so.
        return {name: f"overlay({name}::text PLACING lpad(to_hex(copy), 6, '0') FROM 1)::uuid" for name in columns}

    changes = {
        "absurd.t_billing": renumbered("task_id", "last_attempt_run"),
        "absurd.r_billing": renumbered("task_id", "run_id"),
        "absurd.c_billing": renumbered("task_id", "owner_run_id"),
    }
    await copying.multiply_rows(url, changes, times)


async def spawn(client: AsyncAbsurd, order: Order) -> None:
    await client.spawn(world.billing.name, params_of(order))


async def spawn_by_sdk(connection: Connection, orders: Sequence[Order]) -> None:
    client = client_on(connection)
    async with connection.transaction():
        for order in orders:
            await spawn(client, order)


async def spawn_by_sql(connection: Connection, orders: Sequence[Order]) -> None:
    await connection.execute(
        """SELECT count(*) FROM jsonb_array_elements(%s) AS params,
           absurd.spawn_task(%s, %s, params, '{"max_attempts": 1}')""",
        (Jsonb([params_of(order) for order in orders]), QUEUE, world.billing.name),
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
async def caller(url: str, *, send: Call, connections: int) -> AsyncIterator[Enqueue]:
    async with database.open_many(connect, url, connections) as opened:
        yield partial(database.call_singly, [partial(send, client_on(connection)) for connection in opened])


@asynccontextmanager
async def retrier(url: str, *, through: Any = sender, **options: Any) -> AsyncIterator[ForkFailures]:
    failed = await database.fetch(url, "SELECT task_id::text FROM absurd.t_billing WHERE state = 'failed'")
    async with through(url, **options) as retry:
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


ENQUEUERS = ways("spawn in a transaction", 11_000, sender, spawn_by_sdk, 2, 6)
SQL_ENQUEUERS = ways("spawn_task over an array", 32_000, sender, spawn_by_sql, 2, 4)
SINGLE_ENQUEUERS = ways("spawn", 6000, caller, spawn, 6, 2, 16)
WORKERS = {
    f"connections {connections}": Setting(960, partial(worker, connections=connections)) for connections in (4, 2, 3, 6)
}
FORKERS = ways("retry_task (in place) in a transaction", 10_000, retrier, retry_by_sdk, 4)
SQL_FORKERS = ways("retry_task (in place) over an array", 18_000, retrier, retry_by_sql, 2, 4)
SINGLE_FORKERS = ways("retry_task (in place)", 6000, partial(retrier, through=caller), AsyncAbsurd.retry_task, 6, 2, 16)
ROUND_TRIPS: dict[str, Setting[StartAndAwait]] = {}
