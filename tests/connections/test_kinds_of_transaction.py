"""`@app.transaction` with the connections of each library. A worker process runs all the kinds at once."""

import asyncio
import threading
from contextlib import suppress

import asyncpg
import psycopg
import pytest
from psycopg.rows import DictRow
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import Session

import forkflow
from forkflow import Call
from forkflow.local import LocalDatabase
from forkflow_workers import Worker
from tests.connections.app import FUNCTIONS, Entry
from tests.support import FORKFLOW, ended, until, until_waiting_for_lock

KINDS = sorted(FUNCTIONS)


@pytest.fixture
def worker(processes, url):
    async def start(*options, url=url):
        return await processes.start(
            *FORKFLOW, "worker", "tests.connections.worker:app", *options, FORKFLOW_DATABASE_URL=url
        )

    return start


@pytest.fixture
def book(client):
    def start(*then, variant="plain", suffix=""):
        return client.start_many(Call("book", kind=k, variant=variant, name=k + suffix, then=then) for k in KINDS)

    return start


async def outcomes(handles):
    infos = [await ended(handle) for handle in handles]
    return {kind: info.error.message if info.error else info.status for kind, info in zip(KINDS, infos, strict=True)}


def fail_if(condition, code="P0001"):
    return f"DO 'BEGIN IF {condition.replace(chr(39), chr(39) * 2)} THEN RAISE SQLSTATE ''{code}''; END IF; END'"


SUCCESSES = dict.fromkeys(KINDS, "SUCCESS")


async def test_writes_commit_or_roll_back_with_the_checkpoint(client, sql, entries, worker, book):
    await worker()
    for failure in (await outcomes(await book("SELECT 1 / 0", suffix=" failed"))).values():
        assert "division by zero" in failure
    assert await entries() == []

    handles = await book()
    assert await outcomes(handles) == SUCCESSES
    assert await outcomes([await client.fork(handle.id, 0) for handle in handles]) == SUCCESSES
    assert await entries() == KINDS
    assert await sql.fetchval("SELECT count(*) FROM forkflow.effects WHERE state = 'DONE'") == len(KINDS)

    await sql.execute("TRUNCATE entry")
    for variant, level in [("strict", "serializable"), ("plain", "read committed")]:
        check = fail_if(f"current_setting('transaction_isolation') <> '{level}'")
        assert await outcomes(await book(check, variant=variant)) == SUCCESSES

    # A conflict or a lost connection is no failure: it runs again.
    for trouble in (
        fail_if("nextval('{}') = 1", "40001"),
        fail_if("nextval('{}') = 1 AND pg_terminate_backend(pg_backend_pid())"),
    ):
        await sql.execute("TRUNCATE entry")
        for kind in KINDS:
            await sql.execute(f"DROP SEQUENCE IF EXISTS {kind}; CREATE SEQUENCE {kind}")
        calls = [Call("book", kind=kind, variant="plain", name=kind, then=[trouble.format(kind)]) for kind in KINDS]
        assert await outcomes(await client.start_many(calls)) == SUCCESSES
        assert await entries() == KINDS

    for mistake in (["ROLLBACK"], ["ROLLBACK", "SELECT 1"]):
        for failure in (await outcomes(await book(*mistake))).values():
            assert "ended its own transaction" in failure
    for failure in (await outcomes(await book("SELECT pg_sleep(600)", variant="hasty"))).values():
        assert "past its timeout" in failure
    assert await outcomes(await book(suffix=" afterwards")) == SUCCESSES
    assert await entries() == sorted([*KINDS, *(f"{kind} afterwards" for kind in KINDS)])


@pytest.mark.parametrize("statements", [["COMMIT"], ["COMMIT", "SELECT 1 / 0"]])
async def test_a_transaction_that_commits_by_itself_is_in_doubt_and_no_fork_repeats_it(
    client, sql, entries, worker, book, statements
):
    await worker()
    handles = await book(*statements)
    assert {(await ended(handle)).error.type for handle in handles} == {"OutcomeUnknown"}
    for handle in handles:
        with pytest.raises(forkflow.ForkRefused, match="isn't known whether"):
            await client.fork(handle.id)
    assert await entries() == KINDS


@pytest.mark.parametrize("succeed", [True, False], ids=["the commit ends", "the commit fails"])
async def test_a_worker_that_is_killed_at_the_commit_writes_once(sql, entries, worker, book, succeed):
    await entries.stall_commits()
    handles, first = await book(), await worker()
    await until_waiting_for_lock(sql, len(KINDS))
    first.kill()
    await first.wait()
    await entries.end_commits(succeed=succeed)
    assert await entries() == (KINDS if succeed else [])
    assert await sql.fetchval("SELECT count(*) FROM forkflow.steps") == (len(KINDS) if succeed else 0)

    await sql.execute("DELETE FROM forkflow.worker")  # as when its lease runs out
    await worker()
    assert await outcomes(handles) == SUCCESSES
    assert await entries() == KINDS


async def test_a_commit_that_no_standby_confirmed_counts_as_a_lost_reply(worker):
    server = LocalDatabase()
    url = await asyncio.to_thread(server.start)
    await forkflow.migrate(url)
    sql = await asyncpg.connect(url)
    await sql.execute("CREATE TABLE entry (name text)")
    await sql.execute("ALTER ROLE ALL SET synchronous_commit = local")  # so that only those who ask wait
    await sql.execute("ALTER SYSTEM SET synchronous_standby_names = absent")
    await sql.close()
    await asyncio.to_thread(server.stop)
    url = await asyncio.to_thread(server.start)

    sql, process = await asyncpg.connect(url), await worker(url=url)
    waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    async with forkflow.connect(url) as client:
        then = ["SET LOCAL synchronous_commit = on"]
        handles = await client.start_many(Call("book", kind=k, variant="plain", name=k, then=then) for k in KINDS)
        await until(lambda: sql.fetchval(f"SELECT count(*) = {len(KINDS)} {waiting}"))
        await sql.execute(f"SELECT pg_cancel_backend(pid) {waiting}")
        assert await outcomes(handles) == SUCCESSES
    assert await sql.fetchval("SELECT count(*) FROM entry") == len(KINDS)
    await until(lambda: process.output().count("lost its connection") == len(KINDS))
    await sql.close()


async def test_every_kind_works_behind_a_pooler(entries, worker, book, pooled_url):
    await worker(url=pooled_url)
    for _ in range(2):  # psycopg would prepare a statement at its sixth use
        assert await outcomes(await book(*["SELECT 1"] * 7)) == SUCCESSES
    assert await entries() == sorted(KINDS * 2)


async def test_djangos_stale_connections_are_replaced(client, sql, worker, direct_url):
    await worker(url=direct_url)
    for is_async in (False, True):
        stale = await (await client.start(Call("query", is_async=is_async))).result()
        await sql.execute("SELECT pg_terminate_backend($1, 30000)", stale)
        assert await (await client.start(Call("query", is_async=is_async))).result() != stale


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "with_django"])
async def test_a_workflow_that_was_taken_over_writes_nothing(app, client, url, sql, entries, kind, monkeypatch):
    monkeypatch.setattr("forkflow_workers.services.scheduler.POLL_SECONDS", 60)
    step, unwound = app.transaction(FUNCTIONS[kind]), asyncio.Event()

    @app.workflow
    async def flow():
        try:
            await step("stale", ["SELECT pg_advisory_xact_lock(1)"])
        finally:
            unwound.set()

    await sql.execute("SELECT pg_advisory_lock(1)")
    await client.start(flow())
    async with Worker(app, url):
        await until_waiting_for_lock(sql)
        await sql.execute("UPDATE forkflow.run SET token = -1; SELECT pg_advisory_unlock(1)")
        await unwound.wait()
    await sql.execute("SELECT pg_advisory_lock(1)")  # so its transaction has ended
    assert await entries() == []


async def test_a_thread_that_outlives_its_timeout_commits_nothing_and_is_told(app, client, url, entries):
    may_go_on, is_over = threading.Event(), threading.Event()

    @app.transaction(timeout=0.05)
    def slow(session: Session):
        may_go_on.wait(60)
        for _ in range(2):
            with suppress(Exception):
                session.rollback()
                session.add(Entry(name="late"))
                session.commit()
        try:
            forkflow.heartbeat()
        except asyncio.CancelledError:
            is_over.set()

    @app.workflow
    async def flow():
        await slow()

    async with Worker(app, url):
        assert (await ended(await client.start(flow()))).error.type == "StepTimeout"
        may_go_on.set()
        await until(is_over.is_set)
    assert await entries() == []


@pytest.mark.parametrize(
    ("mistake", "problem"),
    [
        (lambda session: session.rollback(), "ended its own transaction"),
        (lambda session: session.connection().commit(), "can't commit its own connection"),
        (lambda session: session.get_bind().engine.connect(), "has one connection"),
    ],
    ids=["rollback", "commit", "second connection"],
)
async def test_a_session_cant_leave_its_transaction(app, client, url, entries, mistake, problem):
    def write(session: Session, is_wrong):
        session.execute(text("INSERT INTO entry VALUES (:name)"), {"name": "wrong" if is_wrong else "right"})
        if is_wrong:
            mistake(session)

    @app.transaction
    async def awaited(session: AsyncSession, is_wrong):
        await session.run_sync(write, is_wrong)

    blocking = app.transaction(write)

    @app.workflow
    async def flow(is_async, is_wrong):
        await (awaited if is_async else blocking)(is_wrong)

    async with Worker(app, url):
        for is_async in (False, True):
            assert problem in (await ended(await client.start(flow(is_async, True)))).error.message
            await (await client.start(flow(is_async, False))).result()
    assert await entries() == ["right", "right"]


async def test_a_transaction_that_gets_no_connection_waits_and_its_worker_says_why(app, client, url, monkeypatch):
    is_refusing = True

    def start(thread, start=threading.Thread.start):
        if is_refusing and thread.name == "forkflow-transaction":
            raise RuntimeError("can't start new thread")
        start(thread)

    @app.transaction
    def book(connection: psycopg.Connection):
        return forkflow.current().attempt

    @app.workflow
    async def flow():
        return await book()

    monkeypatch.setattr(threading.Thread, "start", start)
    async with Worker(app, url, lease=2) as worker:
        handle = await client.start(flow())
        await until(lambda: "transactions through psycopg: The system won't start" in " ".join(worker.problems))
        is_refusing = False
        assert await handle.result() == 1
        await until(lambda: worker.is_healthy)


async def test_the_annotation_chooses_the_class_and_the_rows(app, client, url):
    class OwnSession(Session):
        pass

    @app.transaction
    def own(session: OwnSession):
        return type(session).__name__

    @app.transaction
    def as_dict(connection: "psycopg.Connection[DictRow]"):
        return connection.execute("SELECT 1 AS n").fetchone()

    @app.transaction
    async def default(connection: "asyncpg.Connection[NoSuchName]"):  # noqa: F821
        return await connection.fetchval("SELECT 2")

    @app.workflow
    async def flow():
        return [await own(), await as_dict(), await default()]

    async with Worker(app, url):
        assert await (await client.start(flow())).result() == ["OwnSession", {"n": 1}, 2]


def test_a_function_that_doesnt_suit_its_connection_is_refused(app):
    def unannotated(connection): ...
    def blocking(session: AsyncSession): ...
    async def awaited(session: Session): ...
    async def unresolved(session: "orm.AsyncSession"): ...  # noqa: F821

    for function in (unannotated, blocking, awaited, unresolved):
        with pytest.raises(forkflow.DefinitionError, match=r"annotated to suit it|doesn't resolve"):
            app.transaction(function)
