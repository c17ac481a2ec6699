"""The wide suite's workflows and queries on Forkflow, at its default settings."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import fields
from typing import Any

import asyncpg

import forkflow
from benchmarks.engines.forkflow import DEFAULT_WORKERS
from benchmarks.engines.protocol import Setting
from benchmarks.wide import cases
from benchmarks.wide.cases import Invoice, InvoiceModel, Job
from benchmarks.wide.side import Finder, Query
from benchmarks.workload import Document
from forkflow import Filter

WORKERS = DEFAULT_WORKERS
FILTER_FIELDS = {field.name for field in fields(Filter)}

app, next_app = forkflow.App(version="v1"), forkflow.App(version="v2")
app.queue("limited", concurrency=cases.LIMIT)
app.queue("keyed", per_key=cases.LIMIT_PER_KEY)
app.queue("rated", rate=cases.STARTS_PER_SECOND)

revise, revise_plainly = app.step(cases.revise), app.step(cases.revise_plainly)
revise_model, revise_dataclass = app.step(cases.revise_model), app.step(cases.revise_dataclass)
revise_once = app.step(name="revise_once", once=True)(cases.revise)
review, decline = next_app.step(name="review")(cases.revise), next_app.step(cases.decline)


@app.transaction
async def book(connection: asyncpg.Connection, document: Document) -> Document:
    await connection.execute("INSERT INTO ledger VALUES ($1, $2)", document["number"], document["revision"])
    return cases.revise_plainly(document)


@app.workflow
async def models(value: InvoiceModel) -> InvoiceModel:
    return await cases.chain(revise_model, value)


@app.workflow
async def records(value: Invoice) -> Invoice:
    return await cases.chain(revise_dataclass, value)


@app.workflow
async def documents(value: Document) -> Document:
    return await cases.chain(revise, value)


@app.workflow
async def plain(value: Document) -> Document:
    return await cases.chain(revise_plainly, value)


@app.workflow
async def careful(value: Document) -> Document:
    return await cases.chain(revise_once, value)


@app.workflow
async def bookings(value: Document) -> Document:
    return await cases.chain(book, value)


@app.workflow
async def parallel(value: Document) -> Document:
    return await cases.branch_out(revise, value, cases.BRANCHES)


@app.workflow
async def child(value: Document) -> Document:
    return await revise(value)


@app.workflow
async def family(value: Document) -> Document:
    return await cases.branch_out(child, value, cases.CHILDREN)


@app.workflow
async def player(value: Document) -> Document:
    return await cases.rally(lambda id, ball: forkflow.send(id, "ball", ball), lambda: forkflow.receive("ball"), value)


@next_app.workflow
async def refund(value: Document) -> Document:
    return await decline(await review(value))


def worker(setting: Setting[Any], url: str, job: Job) -> AbstractAsyncContextManager[None]:
    return setting.open(url, app=_app_for(job))


async def enqueue(url: str, jobs: Sequence[Job]) -> None:
    async with forkflow.connect(url) as client:
        await client.start_many(map(_call_for, jobs))


@asynccontextmanager
async def blocking_starter(url: str, threads: int, joins: bool) -> AsyncIterator[Callable[[Job], object]]:
    import sqlalchemy

    pool = sqlalchemy.create_engine(sqlalchemy.make_url(url).set(drivername="postgresql+psycopg"), pool_size=threads)

    def start(job: Job) -> None:
        with pool.begin() if joins else nullcontext() as connection:
            client.start(_call_for(job), connection=connection)

    with forkflow.connect_sync(url) as client:
        yield start
    pool.dispose()


async def results(url: str, jobs: Sequence[Job]) -> list[Any]:
    async with forkflow.connect(url) as client:
        return await asyncio.gather(*(client.handle(job.id, _workflow_for(job)).result() for job in jobs))


@asynccontextmanager
async def finder(url: str) -> AsyncIterator[Finder]:
    async with forkflow.connect(url) as client:

        async def list_all(query: Query) -> int:
            return len([workflow async for workflow in client.list(Filter(**query))])

        yield Finder(list_all, lambda query: client.count(Filter(**query)))


async def fork_failures(url: str) -> list[Query]:
    async with forkflow.connect(url) as client:
        (group,) = await client.failures()
        forking = await client.fork_many(Filter(status="ERROR"))
        await forking.enqueued()
        skipping = await client.fork_many(Filter(status="ERROR"), from_step=0)
        await skipping.enqueued()
    return [
        {"cause": group.filter.cause},
        {"recovery": forking.id},
        {"forked_in": forking.id},
        {"skip_reason": "already_forked", "recovery": skipping.id},
    ]


def _call_for(job: Job) -> forkflow.Call[Any]:
    call = _workflow_for(job)(job.argument)
    given = {"id": job.id, "queue": job.queue, "key": job.key, "attributes": job.attributes}
    return call.options(**{name: value for name, value in given.items() if value is not None})


def _workflow_for(job: Job) -> forkflow.Workflow[..., Any]:
    return _app_for(job).workflows[job.workflow]


def _app_for(job: Job) -> forkflow.App:
    if job.workflow.startswith("bookings_"):
        from benchmarks.wide import transactions

        return transactions.app
    return app if job.version == app.version else next_app
