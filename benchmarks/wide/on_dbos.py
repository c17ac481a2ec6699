"""The wide suite's workflows and queries on DBOS."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from functools import partial
from typing import Any

import sqlalchemy
from dbos import DBOS, AsyncSQLAlchemyDatasource, EnqueueOptions, SQLAlchemyDatasource

from benchmarks.engines import dbos as adapter
from benchmarks.engines.protocol import Setting, first
from benchmarks.wide import cases
from benchmarks.wide.cases import Job
from benchmarks.wide.side import Finder, Query
from benchmarks.workload import Document

WORKERS = adapter.WORKERS
LIMITS = {
    "limited": {"global_concurrency": cases.LIMIT},
    "keyed": {"partition_concurrency": cases.LIMIT_PER_KEY},
    "rated": {"limiter": {"limit": cases.STARTS_PER_SECOND, "period": 1}},
}
# What `list_workflows` calls each field of Forkflow's Filter.
FILTER_FIELDS = {
    "workflow": "name",
    "status": "status",
    "version": "app_version",
    "queue": "queue_name",
    "ids": "workflow_ids",
    "parent": "parent_workflow_id",
    "id_prefix": "workflow_id_prefix",
    "created_after": "start_time",
    "created_before": "end_time",
    "finished_after": "completed_after",
    "finished_before": "completed_before",
    "attributes": "attributes",
    "superseded": "was_forked_from",
}
INSERT = sqlalchemy.text("INSERT INTO ledger VALUES (:number, :revision)")

revise, revise_plainly, decline = map(DBOS.step(), (cases.revise, cases.revise_plainly, cases.decline))


def declare_chain(name: str, step: Callable[[Any], Any]) -> None:
    @DBOS.workflow(name=name)
    async def chain(value: Any) -> Any:
        return await cases.chain(step, value)


def declare_plain_chain(name: str, step: Callable[[Document], Document]) -> None:
    """A plain workflow spares DBOS a change of thread for each step."""

    @DBOS.workflow(name=name)
    def chain(value: Document) -> Document:
        cases.tally("begin")
        for _ in range(cases.STEPS):
            value = step(value)
        return cases.ended(value)


declare_chain("models", DBOS.step()(cases.revise_model))
declare_chain("records", DBOS.step()(cases.revise_dataclass))
declare_chain("documents", revise)
declare_chain("careful", revise)  # it has no `once`
declare_plain_chain("plain", revise_plainly)


def declare_bookings(url: str, name: str) -> None:
    source = SQLAlchemyDatasource.create(url, engine_kwargs={"pool_size": 32, "pool_pre_ping": False})

    @source.transaction(isolation_level="READ COMMITTED")  # Forkflow's default; its own is stricter
    def book(document: Document) -> Document:
        source.sql_session().execute(INSERT, document)
        return cases.revise_plainly(document)

    declare_plain_chain(name, book)


async def declare_async_bookings(url: str, name: str) -> None:
    source = await AsyncSQLAlchemyDatasource.create(url, engine_kwargs={"pool_size": 32, "pool_pre_ping": False})

    @source.transaction(isolation_level="READ COMMITTED")
    async def book(document: Document) -> Document:
        await source.sql_session().execute(INSERT, document)
        return cases.revise_plainly(document)

    declare_chain(name, book)


@DBOS.workflow(name="parallel")
async def parallel(value: Document) -> Document:
    return await cases.branch_out(revise, value, cases.BRANCHES)


@DBOS.workflow(name="child")
async def child(value: Document) -> Document:
    return await revise(value)


@DBOS.workflow(name="family")
async def family(value: Document) -> Document:
    cases.tally("begin")
    # Unqueued children are its fastest: they run in this process, and nothing polls for their results.
    handles = [await DBOS.start_workflow_async(child, value) for _ in range(cases.CHILDREN)]
    return cases.merge(value, [await handle.get_result() for handle in handles])


@DBOS.workflow(name="player")
async def player(value: Document) -> Document:
    return await cases.rally(DBOS.send_async, DBOS.recv_async, value)


@DBOS.workflow(name="refund")
async def refund(value: Document) -> Document:
    return await decline(await revise(value))


@asynccontextmanager
async def worker(setting: Setting[Any], url: str, job: Job) -> AsyncIterator[None]:
    # Its transactions are all SQLAlchemy's, so a session stands in for a bare psycopg connection too.
    if job.workflow.startswith("bookings_async"):
        await declare_async_bookings(url, job.workflow)
    elif job.workflow.startswith("bookings"):
        declare_bookings(url, job.workflow)
    async with setting.open(url, queue=job.queue, version=job.version, **LIMITS.get(job.queue, {})):
        yield


async def enqueue(url: str, jobs: Sequence[Job]) -> None:
    async with adapter.connect(url) as link:
        with link.pool.begin() as transaction:
            for job in jobs:
                link.client.enqueue_in_transaction(transaction, options_for(job), job.argument)


@asynccontextmanager
async def blocking_starter(url: str, threads: int, joins: bool) -> AsyncIterator[Callable[[Job], object]]:
    def start_in_transaction(job: Job) -> None:
        with link.pool.begin() as transaction:
            link.client.enqueue_in_transaction(transaction, options_for(job), job.argument)

    async with adapter.connect(url, threads) as link:
        yield start_in_transaction if joins else lambda job: link.client.enqueue(options_for(job), job.argument)


def options_for(job: Job) -> EnqueueOptions:
    options = EnqueueOptions(
        workflow_name=job.workflow, workflow_id=job.id, queue_name=job.queue, app_version=job.version
    )
    if job.queue == "keyed":
        options["queue_partition_key"] = job.key
    if job.attributes:
        options["attributes"] = job.attributes
    return options


async def results(url: str, jobs: Sequence[Job]) -> list[Any]:
    async with adapter.connect(url) as link:
        outputs = {each.workflow_id: each.output for each in link.client.list_workflows(load_input=False)}
    return [outputs[job.id] for job in jobs]


@asynccontextmanager
async def finder(url: str) -> AsyncIterator[Finder]:
    async with adapter.connect(url) as link:

        async def find(query: Query, *, values: bool) -> int:
            options = {
                FILTER_FIELDS[field]: value.isoformat() if isinstance(value, datetime) else value
                for field, value in query.items()
            }
            return len(link.client.list_workflows(load_input=values, load_output=values, **options))

        yield Finder(partial(find, values=True), partial(find, values=False))  # it has no count


async def fork_failures(url: str) -> list[Query]:
    async with first(adapter.FORKERS).open(url) as fork:
        await fork()
    return []
