"""Where PostgreSQL and its driver have rules of their own: sizes, cached plans, cancellation and settings."""

import asyncio
import random

import anyio
import asyncpg
import pytest

import forkflow
from forkflow import Call, Filter
from forkflow_workers import Worker
from tests.billing import Billing
from tests.support import OUR_BACKENDS, ended, until, until_waiting_for_lock


def wide_name(length):
    """In characters of four bytes that don't compress."""
    chance = random.Random(length)
    return "".join(chr(chance.randrange(0x20000, 0x2A000)) for _ in range(length))


async def test_names_that_are_accepted_fit_every_index_together(client, url, clock):
    workflow, queue, key, version, id, dedupe, topic = map(wide_name, (124, 125, 126, 255, 254, 253, 252))
    with pytest.raises(forkflow.InvalidArgument, match="bytes together"):
        await client.start(Call(id), queue=dedupe, key=topic, delay=60)
    app = forkflow.App(version=version)

    @app.workflow(name=workflow)
    async def flow():
        return await forkflow.receive(topic)

    async with Worker(app, url):
        handle = await client.start(flow(), id=id, queue=queue, version=version, key=key, dedupe=dedupe, delay=60)
        neighbour = await client.start(flow(), delay=60)
        await clock.skip(minutes=2)
        for each in (neighbour, handle):
            await each.send(topic, "heard", key=dedupe)
            assert await each.result(timeout=20) == "heard"
        with pytest.raises(forkflow.InvalidArgument, match="bytes together"):
            await client.fork(id, 0, queue=f"{queue}x")
        with pytest.raises(forkflow.InvalidArgument, match="bytes together"):
            await client.fork_many(forkflow.Filter(status="SUCCESS"), 0, queue=f"{queue}x")
        assert await client.count() == 2 and not [each async for each in client.recoveries()]
        assert await (await client.fork(id, 0, queue=queue)).result(timeout=20) == "heard"


async def test_a_change_to_a_users_table_fails_no_transaction(app, client, url, sql):
    @app.transaction
    async def read(connection):
        return len(await connection.fetchrow("SELECT * FROM orders"))

    @app.workflow
    async def flow():
        return await read()

    await sql.execute("CREATE TABLE orders AS SELECT 1 AS id")
    async with Worker(app, url):
        assert await (await client.start(flow())).result() == 1
        await sql.execute("ALTER TABLE orders ADD note text")
        assert await (await client.start(flow())).result() == 2


async def test_a_migration_under_an_open_client_fails_no_call(client, sql):
    await client.cancel((await client.start(Call("flow"), id="a")).id)
    await (await client.fork_many(Filter(ids="none"))).finished()
    for table in ("run", "fork_request", "recovery"):
        await sql.execute(f"ALTER TABLE forkflow.{table} ADD new integer")
    await client.fork("a")
    assert (await (await client.fork_many(Filter(ids="none"))).finished()).selected == 0


async def test_a_read_only_transaction_is_an_error_and_no_endless_retry(app, client, url):
    @app.transaction
    async def look(connection):
        await connection.execute("SET TRANSACTION READ ONLY")

    @app.workflow
    async def flow():
        await look()

    async with Worker(app, url, grace=0):
        with pytest.raises(asyncpg.ReadOnlySQLTransactionError):
            await (await client.start(flow())).result(timeout=10)


async def test_a_transaction_gives_up_a_connection_that_has_gone_silent(app, client, url, monkeypatch):
    monkeypatch.setattr("forkflow.store.user_transactions.STATEMENT_SECONDS", 1)
    tries = []

    @app.transaction
    async def touch(connection):
        tries.append(connection)
        if len(tries) == 1:
            connection._transport.pause_reading()  # whatever the server answers from now on is lost

    @app.workflow
    async def flow():
        await touch()

    async with Worker(app, url, grace=0):
        await (await client.start(flow())).result(timeout=30)
    assert tries[0].is_closed()


async def test_a_cancelled_call_leaves_no_statement_running_on_the_server(client, sql):
    async with sql.transaction():
        await sql.execute("LOCK forkflow.run")
        counting = asyncio.create_task(client.count())
        await until_waiting_for_lock(sql)
        counting.cancel()
        await until(lambda: sql.fetchval("SELECT count(*) = 0 FROM pg_locks WHERE NOT granted"), timeout=10)


async def test_a_client_and_a_worker_close_inside_a_cancelled_anyio_scope(url, sql):
    """anyio cancels every await in such a scope, also those of `finally` blocks."""
    billing, before = Billing(), asyncio.all_tasks()
    with anyio.CancelScope() as scope:
        async with forkflow.connect(url) as client, Worker(billing.app, url):
            await (await client.start(billing.bill("c1"))).result()
            scope.cancel()
            await (await client.start(Call("unknown"))).result()
    assert scope.cancelled_caught
    assert await sql.fetchval("SELECT count(*) FROM forkflow.worker") == 0
    await until(lambda: asyncio.all_tasks() == before)
    await until(lambda: sql.fetchval(f"SELECT count(*) = 0 {OUR_BACKENDS} AND state <> 'idle'"))


async def test_unusual_defaults_of_the_database_change_nothing(url, sql, database_name):
    for setting in (
        "default_transaction_isolation = serializable",
        "search_path = ''",
        "TimeZone = 'Pacific/Chatham'",
        "DateStyle = 'SQL, DMY'",
        "IntervalStyle = sql_standard",
        "extra_float_digits = -15",
        "standard_conforming_strings = off",
        "client_encoding = LATIN1",
        "idle_session_timeout = 500",
    ):
        await sql.execute(f"ALTER DATABASE {database_name} SET {setting}")
    billing = Billing(broken=["charge"])
    billing.app.queue("limited", concurrency=5, rate=1000)
    async with forkflow.connect(url) as client, Worker(billing.app, url), Worker(billing.app, url):
        calls = [billing.bill(f"日本 {n}").options(queue="limited", delay=n % 2 / 10 or None) for n in range(40)]
        await asyncio.gather(*map(ended, await client.start_many(calls)))
        (group,) = await client.failures(Filter(error=ConnectionError))
        billing.broken.clear()
        assert (await (await client.fork_many(group.filter)).finished()).succeeded == 40
    assert billing.runs == {"look_up_usage": 40, "generate_invoice": 40, "charge": 80, "send_receipt": 40}
