"""Forkflow, through its public API and views."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import forkflow
from benchmarks import workload
from benchmarks.engines.protocol import Enqueue, ForkFailures, Setting, StartAndAwait
from benchmarks.real_billing import REAL, Invoice, take_payment
from benchmarks.rig import copying, database
from benchmarks.workload import FAILING_STEP_INDEX, Document, Order, world
from forkflow_workers import Worker

NAME = "Forkflow"
DISTRIBUTIONS = ("forkflow", "asyncpg")
FORKS_IN_PLACE, HAS_LEDGER = False, True
STATUSES: dict[str, str] = {}
COUNT_BY_STATUS_SQL = "SELECT status, count(*) FROM forkflow.workflows GROUP BY status"
ANY_UNFINISHED_SQL = "SELECT EXISTS (SELECT FROM forkflow.workflows WHERE finished_at IS NULL)"
COUNT_CHECKPOINTS_OF_SUCCESSES_SQL = """
    SELECT count(*) FROM forkflow.steps AS step
    JOIN forkflow.workflows AS workflow ON workflow.id = step.workflow_id
    WHERE workflow.status = 'SUCCESS' AND step.status = 'SUCCESS'
"""

app = forkflow.App()
durable_steps = [app.step(step) for step in workload.STEPS]


@app.workflow
async def bill(customer: str, period: str) -> Document:
    return await workload.bill(durable_steps, customer, period)


real_steps = [app.step(step, once=step is take_payment) for step in REAL.steps]


@app.workflow
async def real_bill(customer: str, period: str) -> Invoice:
    return await workload.bill(real_steps, customer, period)


async def install(url: str) -> None:
    await forkflow.migrate(url)


async def read_results(url: str) -> list[Any]:
    async with forkflow.connect(url) as client:
        return [workflow.result async for workflow in client.list(forkflow.Filter(status="SUCCESS"))]


async def multiply(url: str, times: int) -> None:
    [(keys,)] = await database.fetch(url, "SELECT max(key) FROM forkflow.run")
    changes = {
        "forkflow.run": {"key": f"key + copy * {keys}", "root": f"root + copy * {keys}", "id": "id || '.' || copy"},
        "forkflow.checkpoint": {"run": f"run + copy * {keys}"},
    }
    await copying.multiply_rows(url, changes, times)
    await database.fetch(url, "SELECT setval('forkflow.run_key', $1)", keys * times)


def call_for(order: Order) -> forkflow.Call[Any]:
    return app.workflows[world.billing.name](order.customer, order.period).options(id=order.workflow_id)


@asynccontextmanager
async def start_many(url: str) -> AsyncIterator[Enqueue]:
    async with forkflow.connect(url) as client:
        yield lambda orders: client.start_many(map(call_for, orders))


@asynccontextmanager
async def start_each(url: str) -> AsyncIterator[Enqueue]:
    async with forkflow.connect(url) as client:
        yield partial(database.call_singly, [lambda order: client.start(call_for(order))])


@asynccontextmanager
async def worker(url: str, app: forkflow.App = app, **options: Any) -> AsyncIterator[None]:
    async with Worker(app, url, **options):
        yield


@asynccontextmanager
async def fork_many(url: str) -> AsyncIterator[ForkFailures]:
    async with forkflow.connect(url) as client:

        async def fork_failures() -> None:
            step = world.billing.steps[FAILING_STEP_INDEX].__name__
            broken = forkflow.Filter(workflow=world.billing.name, status="ERROR", failed_step=step)
            recovery = await client.fork_many(broken, from_step=step)
            await recovery.enqueued()

        yield fork_failures


@asynccontextmanager
async def fork_each(url: str) -> AsyncIterator[ForkFailures]:
    failed = await database.fetch(url, "SELECT id FROM forkflow.workflows WHERE status = 'ERROR'")
    async with forkflow.connect(url) as client:
        yield partial(database.call_singly, [partial(client.fork, from_step="charge")], [id for (id,) in failed])


@asynccontextmanager
async def round_trip(url: str) -> AsyncIterator[StartAndAwait]:
    async with worker(url), forkflow.connect(url) as client:

        async def start_and_await(order: Order) -> Document:
            return await (await client.start(call_for(order))).result()

        yield start_and_await


ENQUEUERS = {"start_many": Setting(60_000, start_many)}
WORKERS = {
    f"concurrency {concurrency}": Setting(10_000, partial(worker, concurrency=concurrency))
    for concurrency in (750, 1000, 2000)
}
DEFAULT_WORKERS = {"default settings": Setting(10_000, worker)}
FORKERS = {"fork_many": Setting(60_000, fork_many)}
SQL_ENQUEUERS: dict[str, Setting[Enqueue]] = {}
SQL_FORKERS: dict[str, Setting[ForkFailures]] = {}
SINGLE_ENQUEUERS = {"start": Setting(12_000, start_each)}
SINGLE_FORKERS = {"fork": Setting(6000, fork_each)}
ROUND_TRIPS = {NAME: Setting(200, round_trip)}
