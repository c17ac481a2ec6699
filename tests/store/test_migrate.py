"""Creating and upgrading the schema, beside other processes and older code."""

import asyncio
import sys
from urllib.parse import urlsplit

import asyncpg
import pytest

import forkflow
from forkflow.store.migrations import MIGRATIONS, Migration, schema_version
from forkflow.store.statements import in_schema
from forkflow_workers import Worker
from forkflow_workers.testing.databases import with_database
from tests.billing import Billing
from tests.support import FORKFLOW, until, until_waiting_for_lock, with_options

MIGRATE_IN_FIFTEEN = """
import asyncio, multiprocessing, sys, forkflow
def migrate(url): return asyncio.run(forkflow.migrate(url))
print(sorted(multiprocessing.get_context("fork").Pool(15).map(migrate, sys.argv[1:] * 15, 1)))
"""


async def test_sixteen_processes_migrate_an_empty_database_and_one_is_killed_midway(
    empty_url, server_url, sql, processes
):
    direct = with_database(server_url, urlsplit(empty_url).path[1:])  # it counts backends, which a pooler shares
    holder = await asyncpg.connect(direct)
    await holder.execute("""
        CREATE FUNCTION stall() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(1); END';
        CREATE EVENT TRIGGER stall ON ddl_command_end WHEN TAG IN ('CREATE VIEW') EXECUTE FUNCTION stall();
        SELECT pg_advisory_lock(1)
    """)
    victim = await processes.start(*FORKFLOW, "migrate", "--url", direct)
    await until_waiting_for_lock(holder)
    others = await processes.start(sys.executable, "-c", MIGRATE_IN_FIFTEEN, direct)
    await until(
        lambda: holder.fetchval("SELECT count(*) >= 18 FROM pg_stat_activity WHERE datname = current_database()")
    )
    victim.kill()
    await victim.wait()
    await holder.execute("SELECT pg_advisory_unlock_all()")
    assert (await others.wait(), others.output()) == (0, f"{[[]] * 14 + [[each.number for each in MIGRATIONS]]}\n")
    relations = "SELECT relname FROM pg_class WHERE relnamespace = 'forkflow'::regnamespace ORDER BY 1"
    assert await holder.fetch(relations) == await sql.fetch(relations)
    await holder.close()


async def test_a_migration_that_fails_leaves_nothing_behind(empty_url):
    sql = await asyncpg.connect(empty_url)
    await sql.execute("CREATE SCHEMA forkflow; CREATE TABLE forkflow.worker ()")
    with pytest.raises(forkflow.DatabaseError, match="already exists"):
        await forkflow.migrate(empty_url)
    assert await sql.fetchval("SELECT array_agg(tablename) FROM pg_tables WHERE schemaname = 'forkflow'") == ["worker"]
    await sql.close()


async def test_a_current_schema_needs_no_lock_or_write_and_a_newer_one_is_refused(url, direct_url, sql):
    async with sql.transaction():
        await sql.execute("LOCK forkflow.run, forkflow.checkpoint")
        assert await forkflow.migrate(with_options(direct_url, default_transaction_read_only="on")) == []
    await sql.execute("INSERT INTO forkflow.migration (number, oldest_code) VALUES (999, 999)")
    with pytest.raises(forkflow.DatabaseError, match=r"version 999.*Upgrade Forkflow"):
        await forkflow.connect(url)


NEXT = schema_version() + 1
ADDITIVE = f"""
-- oldest code: {NEXT - 1}
ALTER TABLE forkflow.run ADD visits integer NOT NULL DEFAULT 0;
-- step: batches
WITH batch AS (
    UPDATE forkflow.run SET visits = visits + 1
    WHERE key IN (SELECT key FROM forkflow.run WHERE key > $1 ORDER BY key LIMIT 3) RETURNING key
)
SELECT max(key) FROM batch
-- step: index
CREATE INDEX run_visits ON forkflow.run (visits)
"""
AS_NEWER_CODE = """
import asyncio, sys, forkflow
from forkflow.store.migrations import MIGRATIONS, Migration
MIGRATIONS.append(Migration.parse(MIGRATIONS[-1].number + 1, sys.argv[2]))
print(asyncio.run(forkflow.migrate(sys.argv[1])))
"""


async def migrate_as_newer_code(processes, url, migration):
    return await processes.start(sys.executable, "-c", AS_NEWER_CODE, url, migration)


async def test_an_additive_migration_locks_out_neither_a_live_worker_nor_one_that_restarts(client, url, processes):
    billing = Billing()
    async with Worker(billing.app, url):
        await (await client.start(billing.bill("before"))).result()
        newer = await migrate_as_newer_code(processes, url, ADDITIVE)
        assert (await newer.wait(), newer.output()) == (0, f"[{NEXT}]\n")
        await (await client.start(billing.bill("beside"))).result()
    async with forkflow.connect(url, migrate=False) as restarted, Worker(billing.app, url):
        await (await restarted.start(billing.bill("after"))).result()
        assert (await restarted.database()).schema_version == NEXT


async def test_a_migration_that_live_workers_would_not_survive_waits_for_them_to_stop(url, sql, processes):
    breaking = f"-- oldest code: {NEXT}\nALTER TABLE forkflow.run RENAME priority TO rank"
    async with Worker(Billing().app, url):
        refused = await migrate_as_newer_code(processes, url, breaking)
        assert await refused.wait() == 1
        assert "1 of them still hold leases" in refused.output()
        assert "Stop those workers, run `forkflow migrate`" in refused.output()
        assert await sql.fetchval("SELECT max(number) FROM forkflow.migration") == NEXT - 1
    assert await (await migrate_as_newer_code(processes, url, breaking)).wait() == 0
    with pytest.raises(forkflow.DatabaseError, match="Upgrade Forkflow"):
        await forkflow.connect(url)


async def test_a_worker_that_was_frozen_through_such_a_migration_gets_no_new_lease(url, sql):
    async with Worker(Billing().app, url, lease=0.5, grace=0) as worker:
        await sql.execute(
            "INSERT INTO forkflow.migration (number, oldest_code) VALUES (999, 999); DELETE FROM forkflow.worker"
        )
        await until(lambda: not worker.is_healthy)
        with pytest.raises(TimeoutError):
            await until(lambda: sql.fetchval("SELECT count(*) FROM forkflow.worker"), timeout=0.5)


async def test_a_backfill_and_an_index_resume_after_a_kill(client, url, direct_url, sql, processes):
    await client.start_many(forkflow.Call("flow") for _ in range(10))
    await sql.execute("""
        CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';
        CREATE TRIGGER stall AFTER UPDATE ON forkflow.run FOR EACH ROW WHEN (NEW.key = 8) EXECUTE FUNCTION stall();
        SELECT pg_advisory_lock(1)
    """)
    victim = await migrate_as_newer_code(processes, direct_url, ADDITIVE)
    await until_waiting_for_lock(sql)
    victim.kill()
    await victim.wait()
    assert await sql.fetchval("SELECT sum(visits) FROM forkflow.run") == 6

    # A snapshot holds up the build of an index, which meanwhile holds up no write.
    reader = await asyncpg.connect(direct_url)
    await reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM forkflow.tally")
    await sql.execute("SELECT pg_advisory_unlock_all()")
    victim = await migrate_as_newer_code(processes, direct_url, ADDITIVE)
    is_valid = "SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass('forkflow.run_visits')"
    await until(lambda: sql.fetchval(f"SELECT ({is_valid}) IS FALSE"))
    await client.start(forkflow.Call("flow"))
    victim.kill()
    await victim.wait()
    await until(
        lambda: sql.fetchval(
            "SELECT count(*) = 0 FROM pg_stat_progress_create_index WHERE datname = current_database()"
        )
    )
    await reader.close()
    assert await sql.fetchval(is_valid) is False

    MIGRATIONS.append(Migration.parse(NEXT, ADDITIVE))
    try:
        with pytest.raises(forkflow.DatabaseError, match="an old Forkflow schema"):
            await forkflow.connect(url, migrate=False)
        assert sorted(await asyncio.gather(forkflow.migrate(url), forkflow.migrate(url))) == [[], [NEXT]]
    finally:
        MIGRATIONS.pop()
    assert await sql.fetchval(is_valid)
    assert await sql.fetchval("SELECT array_agg(DISTINCT visits) FROM forkflow.run WHERE key <= 10") == [1]


DESCRIBE_SCHEMA = """
    SELECT format('%s %s %s', relname, relkind, reloptions) FROM pg_class WHERE relnamespace = 'forkflow'::regnamespace
    UNION ALL
    SELECT format('%s.%s %s %s %s %s %s', relname, attname, format_type(atttypid, atttypmod), attnotnull, attcollation,
        attcompression, pg_get_expr(adbin, adrelid))
    FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE relnamespace = 'forkflow'::regnamespace AND attnum > 0 AND NOT attisdropped AND relkind IN ('r', 'v')
    UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = 'forkflow'
    UNION ALL SELECT format('%s is invalid', indexrelid::regclass) FROM pg_index WHERE NOT indisvalid
    UNION ALL SELECT viewname || definition FROM pg_views WHERE schemaname = 'forkflow'
    UNION ALL SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = 'forkflow'::regnamespace
    UNION ALL SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal
    UNION ALL SELECT conname || pg_get_constraintdef(oid) FROM pg_constraint
    WHERE connamespace = 'forkflow'::regnamespace
    ORDER BY 1
"""


@pytest.mark.parametrize("version", range(1, schema_version()))
async def test_a_migrated_schema_equals_a_fresh_one(empty_url, sql, version):
    old = await asyncpg.connect(empty_url, statement_cache_size=0)
    await old.execute("""
        CREATE SCHEMA forkflow;
        CREATE TABLE forkflow.migration (number integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())
    """)
    for migration in MIGRATIONS[:version]:
        await old.execute(in_schema(";".join(step.sql for step in migration.steps if not step.is_backfill), "forkflow"))
        await old.execute("INSERT INTO forkflow.migration VALUES ($1)", migration.number)
    assert await forkflow.migrate(empty_url) == list(range(version + 1, NEXT))
    assert await old.fetch(DESCRIBE_SCHEMA) == await sql.fetch(DESCRIBE_SCHEMA)
    await old.close()
