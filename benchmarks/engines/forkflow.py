"""Forkflow, through its public API and views."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

import forkflow
from benchmarks import database, workload
from benchmarks.engines.protocol import Enqueue, ForkFailures, Setting, StoredWorkflow
from benchmarks.workload import Document, Order
from forkflow_workers import Worker

DISTRIBUTION = "forkflow"
FORKS_IN_PLACE = False
ANY_UNFINISHED_SQL = "SELECT EXISTS (SELECT FROM forkflow.workflows WHERE status IN ('PENDING', 'RUNNING'))"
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


async def install(url: str) -> None:
    await forkflow.migrate(url)


async def read_workflows(url: str) -> list[StoredWorkflow]:
    rows = await database.fetch(url, "SELECT status::text, result FROM forkflow.workflows")
    return [StoredWorkflow(*row) for row in rows]


@asynccontextmanager
async def start_many(url: str) -> AsyncIterator[Enqueue]:
    async with forkflow.connect(url) as client:

        async def enqueue(orders: Sequence[Order]) -> None:
            await client.start_many(
                bill(order.customer, order.period).options(id=order.workflow_id) for order in orders
            )

        yield enqueue


@asynccontextmanager
async def worker(url: str, *, concurrency: int) -> AsyncIterator[None]:
    async with Worker(app, url, concurrency=concurrency):
        yield


@asynccontextmanager
async def fork_many(url: str) -> AsyncIterator[ForkFailures]:
    async with forkflow.connect(url) as client:

        async def fork_failures() -> None:
            broken = forkflow.Filter(workflow="bill", status="ERROR", failed_step="charge")
            recovery = await client.fork_many(broken, from_step="charge")
            await recovery.enqueued()

        yield fork_failures


ENQUEUERS = {"start_many": Setting(50_000, start_many)}
WORKERS = {
    f"concurrency {concurrency}": Setting(20_000, partial(worker, concurrency=concurrency))
    for concurrency in (1000, 500)
}
FORKERS = {"fork_many": Setting(40_000, fork_many)}
