"""Restarts at chosen moments, failovers, and work that is cut off halfway."""

import asyncio
import subprocess
import time
from datetime import UTC, datetime

import asyncpg
import pytest

import forkflow
from forkflow import Filter
from forkflow.local import temporary_database
from forkflow.store.hints import Hints
from forkflow_workers import Worker
from tests.billing import Billing
from tests.support import OUR_BACKENDS, Clock, ended, forever, stall, until, until_status, until_waiting_for_lock

MOMENTS = {
    "claim": ("UPDATE", "run", "NEW.status = 'RUNNING'"),
    "checkpoint": ("INSERT", "checkpoint", "NEW.name = 'charge' AND NEW.status = 'SUCCESS'"),
    "recovery": ("INSERT", "run", "NEW.supersedes IS NOT NULL"),
    "tick": ("UPDATE", "schedule", "NEW.next_at <> OLD.next_at"),
}


@pytest.fixture(scope="module")
def own_server():
    with temporary_database() as database:
        yield database


@pytest.fixture
async def admin(own_server):
    """A connection to a server that this test may stop, on which no earlier test has left anything."""
    connection = await asyncpg.connect(await asyncio.to_thread(own_server.start))
    await connection.execute("DROP SCHEMA IF EXISTS forkflow, public CASCADE; CREATE SCHEMA public")
    yield connection
    connection.terminate()


async def fail_bills(client, url, count):
    billing = Billing(broken=["charge"])
    async with Worker(billing.app, url):
        calls = (billing.bill(f"c{n}").options(id=f"c{n}") for n in range(count))
        await asyncio.gather(*map(ended, await client.start_many(calls)))
    billing.broken.clear()
    billing.runs.clear()
    return billing


@pytest.mark.parametrize("crash", [False, True])
@pytest.mark.parametrize("moment", MOMENTS)
async def test_everything_resumes_after_a_restart_in_the_middle_of_a_write(own_server, admin, moment, crash):
    async with forkflow.connect(own_server.url) as client:
        billing = await fail_bills(client, own_server.url, 20)
        billing.app.schedule("@daily", billing.bill("daily"), catch_up="all")
        clock = Clock(admin)
        await clock.set(datetime(2100, 1, 1, 12, tzinfo=UTC))
        await stall(admin, *MOMENTS[moment])
        async with Worker(billing.app, own_server.url):
            await clock.skip(days=3)
            recovery = await client.fork_many(Filter(status="ERROR"))
            await until_waiting_for_lock(admin)
            await asyncio.to_thread(own_server.stop, crash=crash)
            await asyncio.to_thread(own_server.start)
            assert (await recovery.finished()).succeeded == 20
            await until(lambda: billing.runs["send_receipt"] >= 23)
        assert await client.count(Filter(status="SUCCESS")) == await client.count() - 20 == 23
    assert billing.runs == {"look_up_usage": 3, "generate_invoice": 3, "charge": 23, "send_receipt": 23}


async def test_connections_that_turn_read_only_are_dropped_and_their_writes_retried(app, own_server, admin):
    may_go_on, pids = asyncio.Event(), []

    @app.transaction
    async def book(connection):
        pids.append(await connection.fetchval("INSERT INTO ledger VALUES (1) RETURNING pg_backend_pid()"))

    @app.step
    async def pause():
        await may_go_on.wait()

    @app.workflow
    async def flow():
        await book()
        await pause()
        await book()

    await admin.execute("CREATE TABLE ledger (amount integer); SET default_transaction_read_only = off")
    async with forkflow.connect(own_server.url) as client, Worker(app, own_server.url):
        handle = await client.start(flow())
        await until(handle.steps)
        bystander = await asyncpg.connect(own_server.url)
        try:
            await admin.execute("ALTER DATABASE postgres SET default_transaction_read_only = off")  # for new ones only
            await admin.execute("ALTER SYSTEM SET default_transaction_read_only = on")
            await admin.execute("SELECT pg_reload_conf()")
            await until(lambda: bystander.fetchval("SELECT current_setting('transaction_read_only')::boolean"))
            may_go_on.set()
            await (await client.start(flow())).result()
            await handle.result()
        finally:
            await admin.execute("ALTER SYSTEM RESET ALL")
            bystander.terminate()
    assert await admin.fetchval("SELECT count(*) FROM ledger") == 4
    assert pids[0] not in pids[1:]


async def test_a_url_with_two_hosts_follows_the_primary_when_they_change_places():
    billing = Billing()
    with temporary_database() as first, temporary_database() as second:
        url = first.url.replace("&port=5432", f",{second._postmaster.sockets}")
        second.stop()
        async with forkflow.connect(url) as client, Worker(billing.app, url):
            handles = await client.start_many(billing.bill(f"c{n}").options(delay=n / 20 or None) for n in range(20))
            await handles[0].result()
            await asyncio.to_thread(first.stop)
            second.status().data.rename(second.home / "unused")
            subprocess.run(["cp", "-Rp", first.status().data, second.home], check=True)
            (first.status().data / "standby.signal").touch()
            await asyncio.to_thread(first.start)
            await asyncio.to_thread(second.start)
            handles.append(await client.start(billing.bill("late")))
            await asyncio.gather(*(handle.result() for handle in handles))
    assert set(billing.runs.values()) == {21}


async def test_work_and_messages_arrive_while_the_listener_is_gone(app, client, direct_url, sql, monkeypatch):
    @app.workflow
    async def flow():
        return await forkflow.receive("word")

    listener = f"{OUR_BACKENDS} AND query LIKE 'LISTEN%'"
    async with Worker(app, direct_url):
        early = await client.start(flow())
        await until_status(client, early.id, "WAITING")
        monkeypatch.setattr(Hints, "_listen_until_lost", lambda _: forever())  # the gap lasts
        await until(lambda: sql.fetchval(f"SELECT pg_terminate_backend(pid, 10000) {listener}"))
        for handle in (early, await client.start(flow())):
            await handle.send("word", "heard")
            assert await handle.result() == "heard"
        assert await sql.fetchval(f"SELECT count(*) {listener}") == 0


async def test_an_interrupted_purge_leaves_whole_workflows_and_their_ids_start_afresh(client, url, sql, monkeypatch):
    monkeypatch.setattr("forkflow.runs.purging._TREES_AT_ONCE", 3)
    billing = await fail_bills(client, url, 6)
    for n in range(6):
        await client.send(f"c{n}", "unread")
    await stall(sql, "DELETE", "run", "OLD.id = 'c4'")
    purging = asyncio.create_task(client.purge(Filter(), keep_failures=False))
    await until_waiting_for_lock(sql)
    purging.cancel()
    await asyncio.wait([purging])
    await sql.execute("SELECT pg_advisory_unlock_all()")

    assert [(info.id, len(await client.steps(info.id))) async for info in client.list()] == [
        (id, 3) for id in ("c3", "c4", "c5")
    ]
    assert await sql.fetchval("SELECT count(DISTINCT run) FROM forkflow.checkpoint") == 3
    assert await sql.fetchval("SELECT count(*) FROM forkflow.message") == 3
    async with Worker(billing.app, url):
        assert await (await client.start(billing.bill("another"), id="c0")).result() == "another paid 70"
        assert await (await client.fork("c4")).result() == "c4 paid 20"
    assert billing.runs == {"look_up_usage": 1, "generate_invoice": 1, "charge": 2, "send_receipt": 2}


async def test_failures_are_recovered_beside_a_newer_holder_of_their_deduplication_key(client, url):
    billing = Billing(broken=["charge"])
    async with Worker(billing.app, url):
        for id in ("first", "second"):
            await ended(await client.start(billing.bill(id), id=id, dedupe="account"))
        holder = await client.start(billing.bill("newer"), dedupe="account", delay=3600)
        billing.broken.clear()
        assert (await client.start(billing.bill("first"), id="first", dedupe="account")).id == "first"
        assert (await (await client.fork_many(Filter(status="ERROR"))).finished()).succeeded == 2
        assert (await client.start(billing.bill("joins"), dedupe="account")).id == holder.id


@pytest.mark.parametrize("minutes", [-5, 5])
async def test_a_workers_wrong_clock_changes_no_back_off_or_lease(app, client, url, sql, clock, monkeypatch, minutes):
    @app.step(retry=forkflow.Retry(attempts=2, delay=120))
    async def flaky():
        raise ConnectionError

    @app.workflow
    async def flow():
        await flaky()

    true_time = time.time
    monkeypatch.setattr(time, "time", lambda: true_time() + 60 * minutes)
    await clock.skip(minutes=-minutes)  # which moves no lease
    async with Worker(app, url, lease=120):
        handle = await client.start(flow())
        await until_status(client, handle.id, "WAITING")
        assert 60 < await sql.fetchval("SELECT date_part('epoch', expires_at - now()) FROM forkflow.worker") <= 120
    info = await handle.get()
    assert 120 <= (info.wake_at - info.started_at).total_seconds() < 180
