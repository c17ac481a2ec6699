"""`connection=`, with the connections of each library."""

import sys

import psycopg
import pytest
import sqlalchemy
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import Session

import forkflow
from forkflow import Call, IdConflict, InvalidArgument
from tests.connections.caller import AWKWARD
from tests.connections.libraries import AWAITED, BLOCKING, engine_for
from tests.support import until_waiting_for_lock

KINDS = sorted([*BLOCKING, *AWAITED])


@pytest.mark.parametrize("ending", ["roll back", "killed, and the commit ends", "killed, and the commit fails"])
async def test_the_calls_and_the_callers_writes_last_together(client, direct_url, sql, entries, processes, ending):
    await client.start_many(Call("job").options(id=f"{kind} victim") for kind in KINDS)
    await entries.stall_commits()
    caller = await processes.start(
        sys.executable, "-m", "tests.connections.caller", ending, FORKFLOW_DATABASE_URL=direct_url
    )
    is_committed = ending.endswith("ends")
    if ending == "roll back":
        assert await caller.wait() == 0, caller.output()
    else:
        await until_waiting_for_lock(sql, len(KINDS))
        caller.kill()
        await caller.wait()
        await entries.end_commits(succeed=is_committed)

    expected = {f"{kind} victim": "CANCELLED" if is_committed else "PENDING" for kind in KINDS}
    expected |= {f"{kind} {name}": "PENDING" for kind in KINDS for name in ("one", "two", "three") if is_committed}
    assert {each.id: each.status async for each in client.list()} == expected
    assert await entries() == (KINDS if is_committed else [])
    for kind in KINDS if is_committed else ():
        one = await client.get(f"{kind} one")
        assert (one.input, one.attributes, one.priority) == ({"text": AWKWARD}, {"n": 1}, -1)
        for name in ("one", "three"):
            assert [message.value for message in await client.unread(f"{kind} {name}")] == [AWKWARD]


@pytest.mark.parametrize("kind", sorted(BLOCKING.keys() - {"django"}))
async def test_the_async_client_joins_a_blocking_transaction_which_outlives_a_refusal(client, direct_url, kind):
    with BLOCKING[kind](direct_url) as (connection, _):
        await client.start(Call("job"), id="a", connection=connection)
        with pytest.raises(IdConflict):
            await client.send("a", "in", start=Call("other"), connection=connection)
        assert await client.count() == 0
    assert (await client.count(), await client.unread("a")) == (1, [])


async def test_a_connection_that_would_commit_at_once_is_refused(client, direct_url, sql):
    async def refused(connection):
        with pytest.raises(InvalidArgument, match="no open transaction"):
            await client.start(Call("job"), connection=connection)
        with pytest.raises(InvalidArgument, match="no open transaction"):
            await client.send("a", "in", start=Call("job"), connection=connection)

    await refused(sql)
    async with AsyncSession(engine_for(direct_url, "asyncpg")) as session:
        raw = await (await session.connection()).get_raw_connection()
        await refused(raw.driver_connection)  # SQLAlchemy hasn't sent its BEGIN yet
    for driver in ("asyncpg", "psycopg_async"):
        async with AsyncSession(engine_for(direct_url, driver, isolation_level="AUTOCOMMIT")) as session:
            await refused(session)
    with Session(engine_for(direct_url, "psycopg2", isolation_level="AUTOCOMMIT")) as session:
        await refused(session)
    async with await psycopg.AsyncConnection.connect(direct_url, autocommit=True) as connection:
        await refused(connection)
    with psycopg.connect(direct_url, autocommit=True) as connection:
        await refused(connection)
        assert await client.count() == 0
        with connection.transaction():
            await client.start(Call("job"), connection=connection)
    assert await client.count() == 1


async def test_a_connection_that_cant_be_joined_is_explained(client, url, server_url, sql):
    with Session(
        sqlalchemy.create_engine(
            "sqlite://", poolclass=sqlalchemy.StaticPool, connect_args={"check_same_thread": False}
        )
    ) as elsewhere:
        for connection, problem in [
            (elsewhere, "not sqlite"),
            (Session(), "no engine"),
            (elsewhere.bind, "not Engine"),
        ]:
            with pytest.raises(InvalidArgument, match=problem):
                await client.start(Call("job"), connection=connection)
    with pytest.raises(InvalidArgument, match="database that holds"), BLOCKING["session"](server_url) as (session, _):
        await client.start(Call("job"), connection=session)
    with forkflow.connect_sync(url) as blocking, pytest.raises(InvalidArgument, match="belongs to an event loop"):
        blocking.start(Call("job"), connection=sql)


DJANGO_MISTAKES = """
import asyncio, forkflow, pytest
from tests.connections.libraries import set_up_django
set_up_django()
from django.db import connection

async def from_a_loop():
    async with forkflow.connect() as client:
        await client.start(forkflow.Call("job"), connection=connection)

with pytest.raises(forkflow.InvalidArgument, match="belong to a thread"):
    asyncio.run(from_a_loop())
with pytest.raises(forkflow.InvalidArgument, match="transaction.atomic"):
    forkflow.connect_sync().start(forkflow.Call("job"), connection=connection)
"""


async def test_djangos_connection_is_refused_outside_atomic_and_by_the_async_client(client, direct_url, processes):
    caller = await processes.start(sys.executable, "-c", DJANGO_MISTAKES, FORKFLOW_DATABASE_URL=direct_url)
    assert (await caller.wait(), caller.output(), await client.count()) == (0, "", 0)
