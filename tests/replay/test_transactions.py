"""`@app.transaction`, and calls that join the caller's transaction."""

import asyncio
from contextlib import suppress

import pytest

import forkflow
from forkflow import Call
from forkflow_workers import Worker
from tests.proxy import proxy_to
from tests.support import ended, replay, until, until_status


@pytest.fixture
async def ledger(sql):
    await sql.execute("CREATE TABLE ledger (entry text); CREATE TABLE counter AS SELECT 0 AS n")

    async def entries():
        return [row[0] for row in await sql.fetch("SELECT entry FROM ledger ORDER BY 1")]

    return entries


@pytest.fixture
def book(app):
    @app.transaction(retry=forkflow.Retry(attempts=2, delay=0))
    async def book(connection, entry: str) -> str:
        await connection.execute("INSERT INTO ledger VALUES ($1)", entry)
        if entry == "bad" or (entry == "flaky" and forkflow.current().attempt == 1):
            raise ValueError("refused")
        return entry

    @app.workflow
    async def flow(entries):
        return await asyncio.gather(*map(book, entries)) if len(entries) > 1 else [await book(*entries)]

    return flow


async def test_writes_commit_with_the_checkpoint_exactly_once(app, client, url, sql, ledger, book):
    async with Worker(app, url):
        good = await client.start(book(["a", "flaky", "b"]))
        assert await good.result() == ["a", "flaky", "b"]
        assert (await ended(await client.start(book(["bad"])))).failed_step == "book"
        assert await (await client.fork(good.id, 0)).result() == ["a", "flaky", "b"]
    assert (await replay(client, sql, app, url, good.id)).status == "SUCCESS"
    assert await ledger() == ["a", "b", "flaky"]


@pytest.mark.parametrize(
    ("cut_at", "after"), [(b"COMMIT", b"INSERT INTO ledger"), (b"lose-this", b"INSERT INTO ledger")]
)
async def test_a_lost_connection_is_no_failure_and_no_repeat(app, client, url, ledger, book, cut_at, after):
    async with proxy_to(url) as proxy, Worker(app, proxy.url):
        proxy.lose_reply_to(cut_at, after)
        handle = await client.start(book(["lose-this"]))
        assert await handle.result() == ["lose-this"]
    assert (await ledger(), proxy.replies_lost, (await handle.steps())[0].attempts) == (["lose-this"], 1, 1)


async def test_the_writes_of_a_workflow_that_was_taken_over_are_rolled_back(app, client, url, sql, ledger, monkeypatch):
    monkeypatch.setattr("forkflow_workers.services.scheduler.POLL_SECONDS", 60)
    unwound = asyncio.Event()

    @app.transaction
    async def book(connection):
        await connection.execute("INSERT INTO ledger VALUES ('stale')")
        await sql.execute("UPDATE forkflow.run SET token = -1")

    @app.workflow
    async def flow():
        try:
            await book()
        finally:
            unwound.set()

    await client.start(flow())
    async with Worker(app, url):
        await unwound.wait()
    assert await ledger() == []


async def test_serialization_failures_are_tried_again(app, client, url, sql, ledger):
    @app.transaction(isolation="serializable")
    async def increment(connection):
        await connection.execute("UPDATE counter SET n = $1", await connection.fetchval("SELECT n + 1 FROM counter"))

    @app.workflow
    async def flow():
        await increment()

    async with Worker(app, url):
        await asyncio.gather(*(handle.result() for handle in await client.start_many(flow() for _ in range(25))))
    assert await sql.fetchval("SELECT n FROM counter") == 25


@pytest.mark.parametrize("mistake", ["swallowed error", "own commit", "unstorable", "deferred constraint"])
async def test_a_transaction_that_goes_wrong_fails_its_workflow(app, client, url, sql, mistake):
    await sql.execute("CREATE TABLE once_only (n integer UNIQUE DEFERRABLE INITIALLY DEFERRED)")

    @app.transaction
    async def book(connection):
        if mistake == "own commit":
            return await connection.execute("COMMIT")
        await connection.execute("INSERT INTO once_only VALUES (1)")
        if mistake == "unstorable":
            return connection
        with suppress(Exception):
            await connection.execute(
                "SELECT 1 / 0" if mistake == "swallowed error" else "INSERT INTO once_only VALUES (1)"
            )
        return None

    @app.workflow
    async def flow():
        await book()

    async with Worker(app, url):
        handle = await client.start(flow())
        assert (await ended(handle)).failed_step == "book"
    assert [step.status for step in await handle.steps()] == ["UNKNOWN" if mistake == "own commit" else "ERROR"]
    assert await sql.fetchval("SELECT count(*) FROM once_only") == 0


async def test_start_send_and_cancel_commit_or_roll_back_with_the_caller(app, client, url, sql):
    @app.workflow
    async def flow():
        return await forkflow.receive("in")

    victim = await client.start(Call("other"))
    for is_committed in (False, True):
        transaction = sql.transaction()
        await transaction.start()
        handle = await client.start(flow(), id="a", connection=sql)
        await client.start_many([Call("other")], connection=sql)
        await client.send("a", "in", is_committed, connection=sql)
        assert await client.cancel(victim.id, connection=sql)
        assert await client.count() == 1
        await (transaction.commit() if is_committed else transaction.rollback())
        assert (await victim.get()).status == ("CANCELLED" if is_committed else "PENDING")
    async with Worker(app, url):
        assert await handle.result() is True
    assert await client.count() == 3


async def test_a_callers_open_transaction_holds_up_no_other_workflow(app, client, url, sql):
    gate, finished = asyncio.Event(), []

    @app.step
    async def work(name):
        await gate.wait()
        finished.append(name)

    @app.workflow
    async def flow(name):
        await work(name)

    async with Worker(app, url):
        locked, other = await client.start_many([flow("locked"), flow("other")])
        await until_status(client, locked.id, "RUNNING")
        transaction = sql.transaction()
        await transaction.start()
        await client.cancel(locked.id, connection=sql)
        gate.set()
        await other.result(timeout=10)
        await until(lambda: "locked" in finished)
        await transaction.rollback()
        await locked.result()
    assert sorted(finished) == ["locked", "other"]


async def test_transactions_that_share_a_round_trip_with_the_one_before_stay_apart(app, client, url, sql):
    await sql.execute("CREATE TABLE seat (n integer UNIQUE DEFERRABLE INITIALLY DEFERRED); INSERT INTO seat VALUES (0)")

    async def take(connection, number):
        assert not await connection.fetchval("SELECT current_setting('my.mark', true)")
        await connection.execute("SET LOCAL my.mark = 'set'")
        with suppress(KeyError):
            async with connection.transaction():
                await connection.execute("INSERT INTO seat VALUES (0)")
                raise KeyError
        await connection.execute("INSERT INTO seat VALUES ($1)", 0 if number % 7 == 0 else number)
        if number % 11 == 0:
            raise ValueError
        return await connection.fetchval("SHOW transaction_isolation")

    plain, strict = app.transaction(take), app.transaction(name="strict", isolation="repeatable_read")(take)

    @app.workflow
    async def flow():
        calls = [(plain if number % 5 else strict)(number) for number in range(80)]
        return [
            each if isinstance(each, str) else None for each in await asyncio.gather(*calls, return_exceptions=True)
        ]

    taken = [number for number in range(80) if number % 7 and number % 11]
    async with Worker(app, url):
        levels = await (await client.start(flow())).result()
        is_open = "datname = current_database() AND state = 'idle in transaction' AND query LIKE 'COMMIT; BEGIN%'"
        await until(lambda: sql.fetchval(f"SELECT count(*) = 0 FROM pg_stat_activity WHERE {is_open}"))
    assert levels == [("read committed" if n % 5 else "repeatable read") if n in taken else None for n in range(80)]
    assert await sql.fetchval("SELECT array_agg(n ORDER BY n) FROM seat") == [0, *taken]


async def test_a_lost_reply_to_a_commit_that_begins_the_next_is_no_repeat(app, client, url, direct_url, ledger, book):
    entries = [f"{number:02}" for number in range(60)]
    async with proxy_to(direct_url) as proxy, Worker(app, proxy.url):
        proxy.lose_reply_to(b"COMMIT; BEGIN")
        assert await (await client.start(book(entries))).result() == entries
    assert (await ledger(), proxy.replies_lost) == (entries, 1)
