"""Through PgBouncer in transaction mode. `make matrix` also runs every other test that way."""

import signal

import asyncpg
import pytest

import forkflow
from forkflow import Call
from forkflow.store.server import ENGINE_SETTINGS
from forkflow_workers import Worker
from forkflow_workers.testing.databases import with_database
from tests.billing import Billing
from tests.support import stall, until, until_waiting_for_lock
from tests.tour import take_tour


async def test_every_feature_works_and_leaves_no_state_on_the_shared_connections(pooled_url, sql):
    await take_tour(pooled_url, schema="fresh")
    backends = await sql.fetchval("SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database()")
    neighbours = [await asyncpg.connect(pooled_url, statement_cache_size=0) for _ in range(backends)]
    state = """
        SELECT (SELECT array_agg(setting ORDER BY name) FROM pg_settings WHERE name = ANY ($1)),
            (SELECT count(*) FROM pg_listening_channels()),
            (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())
    """
    names = ["jit", *ENGINE_SETTINGS]
    untouched = await sql.fetchrow(state, names)
    for neighbour in neighbours:
        await neighbour.execute("BEGIN")  # so that each gets a backend of its own
        assert await neighbour.fetchrow(state, names) == untouched
        assert await neighbour.fetchval("SELECT count(*) FROM pg_prepared_statements") == 0
    for neighbour in neighbours:
        neighbour.terminate()


async def test_a_pooler_is_noticed_and_commits_are_synchronous_behind_it(pooled_url, direct_url, sql, database_name):
    await sql.execute(f"ALTER DATABASE {database_name} SET synchronous_commit = off")
    await sql.execute("ALTER TABLE forkflow.checkpoint ADD level text DEFAULT current_setting('synchronous_commit')")
    billing = Billing()
    async with forkflow.connect(pooled_url) as pooled, forkflow.connect(direct_url) as direct:
        assert [(await client.database()).is_pooled for client in (pooled, direct)] == [True, False]
        async with Worker(billing.app, pooled_url):
            await (await direct.start(billing.bill("c1"))).result()  # no hint reaches the worker
    assert await sql.fetchval("SELECT array_agg(DISTINCT level) FROM forkflow.checkpoint") == ["on"]


async def test_a_worker_that_freezes_before_a_commit_soon_loses_its_locks(pooled_url, client, sql, processes):
    frozen = await processes.worker(pooled_url, "--lease", "1")
    handle = await client.start(Call("gated", name="a"))
    await until(lambda: "a at gate" in processes.effects())
    await stall(sql, "INSERT", "checkpoint")
    processes.open_gate()
    await until_waiting_for_lock(sql)
    frozen.send_signal(signal.SIGSTOP)
    await sql.execute("SELECT pg_advisory_unlock_all()")
    other = await processes.worker(pooled_url, "--lease", "1")
    assert (await handle.result(timeout=30))[-1] == other.pid


async def test_what_the_pooler_refuses_is_named(pooler_url):
    with pytest.raises(forkflow.DatabaseError, match='database "mistyped" does not exist'):
        await forkflow.connect(with_database(pooler_url, "mistyped"))
