"""What managed PostgreSQL comes with: standbys, publications, timeouts and roles that only read."""

import asyncio
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from uuid import uuid4

import asyncpg
import pytest

import forkflow
from forkflow import Call, Filter
from forkflow.local import LocalDatabase, temporary_database
from forkflow_workers import Worker
from tests.billing import Billing
from tests.support import OUR_BACKENDS, ended, until, until_waiting_for_lock, with_options

WAITING = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


@pytest.fixture(scope="module")
def servers():
    """A primary, and a standby that is synchronous once a test asks for that."""
    with temporary_database({"wal_level": "logical", "fsync": "off"}) as primary:
        primary.stop()
        rules = primary.status().data / "pg_hba.conf"
        rules.write_text("local replication all trust\n" + rules.read_text())
        standby = LocalDatabase(primary.home / "standby", settings={"wal_level": "logical", "fsync": "off"})
        standby.home.mkdir(primary.home.stat().st_mode)
        subprocess.run(["cp", "-Rp", primary.status().data, standby.home], check=True)
        (standby.status().data / "standby.signal").touch()
        with (standby.status().data / "postgresql.auto.conf").open("a") as settings:
            settings.write(f"primary_conninfo = '{with_options(primary.url, application_name='standby')}'\n")
            settings.write("wal_retrieve_retry_interval = 100ms\n")
        primary.start()
        try:
            standby.start()
            yield primary, standby
        finally:
            standby.stop(crash=True)


@pytest.fixture
def schema():
    return f"test_{uuid4().hex}"


@pytest.fixture
async def admin(servers):
    connection = await asyncpg.connect(servers[0].url)
    yield connection
    connection.terminate()


async def once(url, statement):
    connection = await asyncpg.connect(url)
    try:
        return await connection.fetchval(statement)
    finally:
        connection.terminate()


@asynccontextmanager
async def needing_standby(url, name):
    async def require(name):
        await once(url, f"ALTER SYSTEM SET synchronous_standby_names = '{name}'")
        await once(url, "SELECT pg_reload_conf()")
        await until(lambda: once(url, f"SELECT current_setting('synchronous_standby_names') = '{name}'"))

    await require(name)
    try:
        # Commits begin to wait only once the checkpointer has read the setting too.
        await once(url, "CHECKPOINT")
        yield
    finally:
        await require("")


async def fail_a_bill(client, url, schema):
    billing = Billing(broken=["charge"])
    async with Worker(billing.app, url, schema=schema):
        await ended(await client.start(billing.bill("c1"), id="failed"))
    billing.broken.clear()
    return billing


async def until_it_waits(url, call, *, besides=0):
    """Return the backend that waits for a standby. The call mustn't end before that."""

    async def find():
        assert not call.done(), call.result()
        return await once(url, f"SELECT pid {WAITING} AND pid <> {besides}")

    await until(find)
    return await find()


WRITES = {
    "start": lambda client: client.start(Call("flow"), id="new"),
    "start_many": lambda client: client.start_many([Call("flow").options(id="new")]),
    "send": lambda client: client.send("live", "topic", key="once"),
    "cancel": lambda client: client.cancel("live"),
    "fork": lambda client: client.fork("failed", version="v1"),
    "pause": lambda client: client.queue("default").pause(),
    "create_schedule": lambda client: client.create_schedule("daily", "@daily", Call("flow")),
}


@pytest.mark.parametrize("write", WRITES)
async def test_no_write_reports_success_before_a_standby_has_it(servers, schema, write):
    url = servers[0].url
    async with forkflow.connect(url, schema=schema) as client, forkflow.connect(url, schema=schema) as other:
        await fail_a_bill(client, url, schema)
        await client.start(Call("flow"), id="live")
        async with needing_standby(url, "absent"):
            call = asyncio.ensure_future(WRITES[write](client))
            backend = await until_it_waits(url, call)
            for cut in ("pg_cancel_backend", "pg_terminate_backend"):
                await once(url, f"SELECT {cut}({backend})")
                backend = await until_it_waits(url, call, besides=backend)

            # The caller gives up, and asks again through another process.
            call.cancel()
            await asyncio.wait([call])
            await until(lambda: once(url, f"SELECT count(pg_terminate_backend(pid)) = 0 {WAITING}"))
            again = asyncio.ensure_future(WRITES[write](other))
            await until_it_waits(url, again)
        await again


async def test_a_send_across_a_restart_returns_only_when_the_standby_has_the_message(servers, schema):
    primary, standby = servers
    async with forkflow.connect(primary.url, schema=schema) as client:
        await client.start(Call("flow"), id="live")
        await asyncio.to_thread(standby.stop)
        async with needing_standby(primary.url, "standby"):
            sending = asyncio.create_task(client.send("live", "topic"))
            await until_it_waits(primary.url, sending)
            await asyncio.to_thread(primary.stop)
            await asyncio.to_thread(primary.start)
            try:
                await until_it_waits(primary.url, sending)
            finally:
                await asyncio.to_thread(standby.start)
            assert await sending
    await until_replayed(servers)
    assert await once(standby.url, f"SELECT count(*) FROM {schema}.message") == 1


@pytest.mark.parametrize("kind", ["step", "transaction"])
async def test_a_workflow_does_not_go_on_from_a_commit_that_no_standby_has(app, servers, admin, schema, kind):
    url, ran, began, may_end = servers[0].url, [], asyncio.Event(), asyncio.Event()

    async def work():
        began.set()
        await may_end.wait()

    @app.transaction
    async def book(connection):
        await work()

    @app.step
    async def look():
        await work()

    @app.step
    async def afterwards():
        ran.append(True)

    @app.workflow
    async def flow():
        await (look if kind == "step" else book)()
        await afterwards()

    # Other services wait for the standby too. This picks the commit that holds the workflow's row.
    holder = f"{WAITING} AND backend_xid = (SELECT xmax FROM {schema}.run)"
    async with forkflow.connect(url, schema=schema) as client, Worker(app, url, schema=schema, lease=600):
        handle = await client.start(flow())
        await began.wait()
        async with needing_standby(url, "absent"):
            may_end.set()
            await until(lambda: admin.fetchval(f"SELECT pg_cancel_backend(pid) {holder}"))
            await until(lambda: admin.fetchval(f"SELECT count(*) FROM {schema}.checkpoint"))
            await until(lambda: ran or admin.fetchval(f"SELECT true {holder}"))
            assert not ran
        await handle.result()
    assert ran == [True]


async def until_replayed(servers):
    primary, standby = servers
    end = await once(primary.url, "SELECT pg_current_wal_lsn()::text")
    await until(lambda: once(standby.url, f"SELECT pg_last_wal_replay_lsn() >= '{end}'"))


@pytest.mark.parametrize("reader", ["standby", "read-only sessions", "role"])
async def test_a_reader_can_look_and_plan_and_is_told_at_once_that_it_cannot_write(servers, admin, schema, reader):
    primary, standby = servers
    url = {
        "standby": standby.url,
        "read-only sessions": with_options(primary.url, default_transaction_read_only="on"),
        "role": with_options(primary.url, role="pg_read_all_data"),
    }[reader]
    async with forkflow.connect(primary.url, schema=schema) as writer:
        billing = await fail_a_bill(writer, primary.url, schema)
    async with Worker(billing.app, primary.url, schema=schema):
        await until_replayed(servers)
        async with forkflow.connect(url, schema=schema) as client:
            (group,) = await client.failures()
            assert [info.id async for info in client.list(group.filter)] == ["failed"]
            assert (len(await client.steps("failed")), len(await client.effects("failed"))) == (3, 1)
            assert (await ended(client.handle("failed"))).status == "ERROR"
            for look in (client.workers, client.versions, client.queues, client.schedules, client.database):
                await look()
            for target in ("failed", Filter(status="ERROR")):
                plan = await client.plan_fork(target)
                assert (plan.forked, plan.effects["charge"].attempted, plan.replay_checked) == (1, 1, False)
                assert "this connection only reads" in str(plan.warnings)
            for write in (plan.apply, lambda: client.start(Call("flow"))):
                with pytest.raises(forkflow.DatabaseError, match=r"is read-only|permission denied") as caught:
                    await write()
                assert not isinstance(caught.value, forkflow.DatabaseUnavailable)


async def test_a_worker_on_a_standby_says_so_and_does_not_start(servers, schema):
    await forkflow.migrate(servers[0].url, schema=schema)
    await until_replayed(servers)
    with pytest.raises(forkflow.DatabaseError, match="is a standby or is read-only"):
        async with Worker(Billing().app, servers[1].url, schema=schema):
            pass


async def test_target_session_attrs_chooses_between_a_primary_and_its_standby(servers, schema):
    await forkflow.migrate(servers[0].url, schema=schema)
    await until_replayed(servers)
    for first, second in (servers, servers[::-1]):
        url = first.url.replace("&port=5432", f",{second._postmaster.sockets}")
        for attrs, is_standby in [(None, False), ("primary", False), ("read-only", True), ("prefer-standby", True)]:
            chosen = with_options(url, target_session_attrs=attrs) if attrs else url
            async with forkflow.connect(chosen, schema=schema) as client:
                assert client._database.server.is_read_only == is_standby


async def test_every_table_has_a_replica_identity(sql):
    tables = await sql.fetch("""
        SELECT relname,
            relreplident = 'f' OR EXISTS (SELECT FROM pg_index WHERE indrelid = pg_class.oid AND indisprimary)
        FROM pg_class WHERE relnamespace = 'forkflow'::regnamespace AND relkind = 'r'
    """)
    assert len(tables) > 15
    assert [name for name, has_identity in tables if not has_identity] == []


async def test_keyed_and_limited_queues_work_under_a_publication_of_all_tables(servers, admin, schema):
    await admin.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    try:
        billing = Billing()
        billing.app.queue("limited", rate=1000)
        url = servers[0].url
        async with forkflow.connect(url, schema=schema) as client, Worker(billing.app, url, schema=schema):
            for options in ({"queue": "limited"}, {"key": "acme"}):
                assert await (await client.start(billing.bill("c1"), **options)).result() == "c1 paid 20"
    finally:
        await admin.execute("DROP PUBLICATION everything")


@pytest.fixture(params=["direct_url", "pooled_url"])
def either_url(request):
    return request.getfixturevalue(request.param)


async def test_the_servers_timeouts_do_not_cut_the_engines_statements_off(either_url, sql, direct_url, database_name):
    await sql.execute(f"ALTER DATABASE {database_name} SET statement_timeout = '2s'")
    await sql.execute(f"ALTER DATABASE {database_name} SET lock_timeout = '100ms'")
    async with forkflow.connect(either_url) as client:
        async with sql.transaction():
            await sql.execute("LOCK forkflow.run")
            counting = asyncio.create_task(client.count())
            # A statement that the server cut off and we sent again would never get this old.
            oldest = f"SELECT min(query_start) < now() - interval '2.2s' {OUR_BACKENDS} AND state = 'active'"
            await until(lambda: once(direct_url, oldest))
        assert await counting == 0


async def test_a_statement_that_someone_cancels_is_not_run_again(client, sql):
    async with sql.transaction():
        await sql.execute("LOCK forkflow.run")
        counting = asyncio.create_task(client.count())
        await until_waiting_for_lock(sql)
        await sql.execute(f"SELECT pg_cancel_backend(pid) {OUR_BACKENDS} AND wait_event_type = 'Lock'")
        with pytest.raises(forkflow.DatabaseError, match="refused a statement: canceling statement"):
            await counting


def test_schedules_need_no_time_zone_data_on_the_machine():
    program = "import forkflow as f\nfor z in 'UTC', 'Asia/Tokyo': f.App().schedule('@daily', f.Call(z), timezone=z)"
    done = subprocess.run([sys.executable, "-c", program], env=os.environ | {"PYTHONTZPATH": ""}, capture_output=True)
    assert done.returncode == 0, done.stderr
