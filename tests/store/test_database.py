"""Wrong URLs, and a database that fails."""

import asyncio
import random

import pytest

import forkflow
from forkflow import Call, Filter
from forkflow.local import temporary_database
from forkflow_workers import Worker
from forkflow_workers.testing.databases import with_database
from tests.billing import Billing
from tests.proxy import proxy_to
from tests.support import ended, until


async def test_commits_are_synchronous_even_where_the_database_says_otherwise(url, sql):
    await sql.execute(f"ALTER DATABASE {await sql.fetchval('SELECT current_database()')} SET synchronous_commit = off")
    await sql.execute("ALTER TABLE forkflow.checkpoint ADD level text DEFAULT current_setting('synchronous_commit')")
    billing = Billing()
    async with forkflow.connect(url) as client, Worker(billing.app, url):
        await (await client.start(billing.bill("c1"))).result()
    assert await sql.fetchval("SELECT array_agg(DISTINCT level) FROM forkflow.checkpoint") == ["on"]


async def test_a_database_that_is_not_there_is_named(server_url):
    with pytest.raises(forkflow.DatabaseError, match='database "mistyped" does not exist'):
        await forkflow.connect(with_database(server_url, "mistyped"))
    with pytest.raises(forkflow.DatabaseUnavailable, match="Can't reach the database 'db' on /no/such/folder"):
        await forkflow.connect("postgresql:///db?host=/no/such/folder")


async def test_cancelled_calls_leave_the_pool_whole(client, url, sql):
    chance = random.Random(1)
    await client.cancel((await client.start(Call("flow"), id="source")).id)
    for number in range(300):
        call = chance.choice(
            [
                lambda: forkflow.migrate(url),
                client.count,
                lambda: client.start(Call("flow")),
                lambda: client.fork("source", branch=True),
            ]
        )
        task = asyncio.create_task(call())
        for _ in range(number % 5):
            await sql.fetchval("SELECT 1")
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
    assert len(set(await asyncio.gather(*(client.count(Filter(ids="source")) for _ in range(20))))) == 1
    await until(
        lambda: sql.fetchval("""
            SELECT count(*) <= 10 AND bool_and(state = 'idle') FROM pg_stat_activity
            WHERE datname = current_database() AND application_name = 'forkflow'
        """)
    )


async def test_a_lost_reply_to_any_commit_has_one_effect(client, direct_url, sql):
    billing = Billing(broken=["charge"])
    async with proxy_to(direct_url) as proxy, forkflow.connect(proxy.url) as flaky:
        await flaky.start(Call("warm-up"))
        proxy.lose_reply_to(b"lose-start")
        handle = await flaky.start(billing.bill("lose-start"))
        assert await client.count(Filter(workflow="bill")) == 1
        proxy.lose_reply_to(b"lose-send")
        await flaky.send(handle.id, "lose-send")
        assert await sql.fetchval("SELECT count(*) FROM forkflow.message") == 1

        proxy.lose_reply_to(b"bill", after=b"front AS (")
        async with Worker(billing.app, proxy.url, lease=3600):
            assert (await ended(handle)).failed_step == "charge"
            proxy.lose_reply_to(b"look_up_usage")
            await ended(await client.start(billing.bill("lose-checkpoint")))
        assert billing.runs == {"look_up_usage": 2, "generate_invoice": 2, "charge": 2}

        for options in ({"branch": True}, {}):
            proxy.lose_reply_to(b"COMMIT", after=b"lose-fork")
            assert (await (await flaky.fork(handle.id, reason="lose-fork", **options)).get()).forked_from == handle.id
        proxy.lose_reply_to(b"COMMIT", after=b"lose-recovery")
        recovery = await flaky.fork_many(Filter(status="ERROR"), reason="lose-recovery")
        assert (await recovery.enqueued()).forked == 1
    assert proxy.replies_lost == 7
    assert await client.count(Filter(workflow="bill")) == 5


async def test_a_worker_cut_off_in_silence_starts_no_step_and_still_shuts_down(client, url):
    at_gate, ran_in, gate = set(), [], asyncio.Event()

    def app_of(worker):
        app = forkflow.App(version="v1")

        @app.step
        async def work():
            ran_in.append(worker)

        @app.workflow
        async def flow():
            at_gate.add(worker)
            await gate.wait()  # not a step, since the worker that is cut off couldn't commit one and go on
            await work()

        return app

    async with proxy_to(url) as proxy, Worker(app_of("cut off"), proxy.url, lease=2, grace=0.1):
        handle = await client.start(Call("flow"))
        await until(lambda: at_gate)
        proxy.swallowing = True
        async with Worker(app_of("other"), url, lease=4):
            await until(lambda: "other" in at_gate)  # so the first lease has run out
            gate.set()
            await handle.result()
    assert ran_in == ["other"]


@pytest.mark.parametrize("crash", [False, True])
async def test_a_database_restart_fails_no_step_and_repeats_none(crash):
    billing = Billing()
    with temporary_database() as database:
        async with forkflow.connect(database.url) as client, Worker(billing.app, database.url, concurrency=50, lease=1):
            handles = await client.start_many(billing.bill(f"c{n}") for n in range(1500))
            results = asyncio.gather(*(handle.result() for handle in handles))
            await until(lambda: billing.runs["charge"] > 100)
            await asyncio.to_thread(database.stop, crash=crash)
            assert billing.runs["send_receipt"] < 1500
            late = asyncio.create_task(client.start(billing.bill("late")))
            await asyncio.to_thread(database.start)
            await results
            await (await late).result()
    assert set(billing.runs.values()) == {1501}
