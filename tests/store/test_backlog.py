"""What a claim reads behind a million rows that it can't take, and behind rows that an old snapshot keeps."""

import asyncio

import asyncpg
import orjson
import pytest

from forkflow.store.server import ENGINE_SETTINGS
from forkflow.store.statements import statement
from forkflow_workers import Worker
from tests.store.test_plans import arguments_of


async def buffers_read(sql, name):
    """By a statement of the scheduler's, whose effect is then undone."""
    prepared = statement(name, "forkflow")
    settings = "".join(f"SET LOCAL {setting} = '{value}';" for setting, value in ENGINE_SETTINGS.items())
    await sql.execute(f"BEGIN; {settings} PREPARE measured AS {prepared.text}")
    arguments = arguments_of(name)
    plan = orjson.loads(await sql.fetchval(f"EXPLAIN (FORMAT JSON, ANALYZE, BUFFERS) EXECUTE measured ({arguments})"))
    claimed = await sql.fetch("SELECT id FROM forkflow.run WHERE worker = 1 AND id <> 'at its limit'")
    await sql.execute("DEALLOCATE measured; ROLLBACK")
    return plan[0]["Plan"]["Shared Hit Blocks"] + plan[0]["Plan"]["Shared Read Blocks"], [id for (id,) in claimed]


@pytest.mark.timeout(300)
async def test_a_claim_reads_no_more_behind_a_million_rows_than_behind_a_thousand(sql):
    await sql.execute("""
        ALTER TABLE forkflow.run SET UNLOGGED, SET (autovacuum_enabled = off);
        INSERT INTO forkflow.queue (name, key_concurrency) VALUES ('keyed', 1);
        INSERT INTO forkflow.worker (expires_at, version, workflows, process, schema_version)
        VALUES (now(), 'v1', '{}', '', 1);
        INSERT INTO forkflow.run (id, workflow, queue, version, fair_key, status, worker, input) VALUES
            ('at its limit', 'bill', 'keyed', 'v1', 'a', 'RUNNING', 1, '{}'),
            ('other key', 'bill', 'keyed', 'v1', 'b', 'PENDING', NULL, '{}'),
            ('runnable', 'bill', 'q', 'v1', '', 'PENDING', NULL, '{}')
    """)
    readings = []
    for first, last in ((1, 333), (334, 333_334)):
        await sql.execute(f"""
            INSERT INTO forkflow.run (id, workflow, queue, version, fair_key, wake_at, priority)
            SELECT kind || n, 'bill', queue, version, fair_key, now() + delay, 1
            FROM (VALUES
                ('delayed', 'q', 'v1', '', '1 day'::interval),
                ('old', 'q', 'v0', '', NULL),
                ('over', 'keyed', 'v1', 'a', NULL)
            ) AS kinds (kind, queue, version, fair_key, delay), generate_series({first}, {last}) AS n
        """)
        readings.append([await buffers_read(sql, name) for name in ("claim", "claim_gated", "gated_queues")])
    for (few, _), (many, claimed), expected in zip(*readings, (["runnable"], ["other key"], []), strict=True):
        assert claimed == expected
        assert many <= 2 * few + 10  # the indexes are a level or two deeper


async def test_claims_are_cheap_again_once_an_old_snapshot_is_released(app, client, url, direct_url, sql):
    @app.workflow
    async def bill():
        pass

    async def cost_after(count):
        async with Worker(app, url):
            await asyncio.gather(*(each.result() for each in await client.start_many([bill()] * count)))
        await sql.execute("VACUUM forkflow.run")  # as autovacuum does
        return (await buffers_read(sql, "claim"))[0]

    before = await cost_after(100)
    holder = await asyncpg.connect(direct_url)
    await holder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    during = await cost_after(3000)
    await holder.close()
    after = await cost_after(100)
    assert after <= before + 10 < during / 2


async def test_a_claim_passes_over_the_workflows_that_have_left_only_once(sql):
    await sql.execute("""
        ALTER TABLE forkflow.run SET UNLOGGED, SET (autovacuum_enabled = off);
        INSERT INTO forkflow.run (id, workflow, queue, version, input)
        SELECT n, 'bill', 'q', '', '{}' FROM generate_series(1, 60000) AS n;
        UPDATE forkflow.run SET status = 'SUCCESS' WHERE key <= 59000;
    """)
    await buffers_read(sql, "claim")  # marks their index entries as dead
    buffers, claimed = await buffers_read(sql, "claim")
    pages = await sql.fetchval("SELECT pg_relation_size('forkflow.run_ready') / 8192")
    assert claimed[0] == "59001" and buffers < 1.5 * pages
