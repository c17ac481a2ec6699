"""Claims beside an old snapshot, which keeps every dead row."""

import asyncio

import asyncpg
import orjson

from forkflow import Call
from forkflow.store.server import ENGINE_SETTINGS
from forkflow.store.statements import statement
from forkflow_workers import Worker
from tests.support import forever, until, until_status


async def test_claims_from_a_bookmark_or_another_queue_pass_over_no_dead_rows(client, sql, direct_url):
    holder = await asyncpg.connect(direct_url)
    await holder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM forkflow.run")
    await sql.execute("""
        INSERT INTO forkflow.run (id, workflow, queue, version, status, input)
        SELECT n, 'bill', 'q', '', 'PENDING', '{}' FROM generate_series(1, 30002) AS n;
        UPDATE forkflow.run SET status = 'SUCCESS' WHERE key <= 30000;
        INSERT INTO forkflow.run (id, workflow, queue, version, status, input, fair_key)
        SELECT name, 'bill', name, '', 'PENDING', '{}', 'k' FROM unnest('{before q,q and after}'::text[]) AS name
    """)
    for name, value in ENGINE_SETTINGS.items():
        await sql.execute(f"SET {name} = '{value}'")

    class Mine:
        workflows, version, queues = ["bill"], "v1", None

    async def buffers(name, **parameters):
        prepared = statement(name, "forkflow")
        arguments = prepared.arguments({"abilities": Mine, "worker": 1, "limit": 1, "bulk_limit": 1} | parameters)
        plan = orjson.loads(await sql.fetchval(f"EXPLAIN (FORMAT JSON, ANALYZE, BUFFERS) {prepared.text}", *arguments))
        assert plan[0]["Plan"]["Actual Rows"] == 1
        return plan[0]["Plan"]["Shared Hit Blocks"] + plan[0]["Plan"]["Shared Read Blocks"]

    try:
        assert await buffers("claim") > 500
        assert await buffers("claim_from_bookmarks", bookmarks=[("q", "bill", "", False, 0, 30001)]) < 100
        for queue in ("before q", "q and after"):
            assert await buffers("claim_gated", queue=queue, cursor="") < 150
            assert await sql.fetchval("SELECT status FROM forkflow.run WHERE id = $1", queue) == "RUNNING"
    finally:
        holder.terminate()


async def test_with_bookmarks_all_kinds_of_work_are_found_and_cancelled(app, client, url, monkeypatch):
    for limit in ("_MANY_DEAD_ROWS", "_OLD_TRANSACTIONS", "_SLOW_SECONDS"):
        monkeypatch.setattr(f"forkflow_workers.services.bookmarks.{limit}", 0)
    app.workflow(name="job")(asyncio.sleep)
    app.workflow(name="endless")(forever)
    async with Worker(app, url) as worker:
        await until(lambda: worker._services.bookmarks.known is not None)
        for options in ({}, {}, {"priority": 5}, {"priority": -5}, {"key": "k"}, {"delay": 0.1}, {"queue": "other"}):
            await (await client.start(Call("job", delay=0.01), **options)).result(timeout=30)
        endless = await client.start(Call("endless"))
        await until_status(client, endless.id, "RUNNING")
        await client.cancel(endless.id)
        await until_status(client, endless.id, "CANCELLED")
