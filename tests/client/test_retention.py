"""Purging and retention."""

import asyncio
from datetime import timedelta

import pytest

import forkflow
from forkflow import Filter
from forkflow_workers import Worker
from tests.billing import Billing
from tests.support import ended, until, until_status


async def ids(client):
    return [info.id.partition("~")[0] async for info in client.list()]


async def test_a_lineage_ages_by_its_newest_finish_and_failures_are_kept(client, url, sql, clock):
    billing = Billing(broken=[("charge", "failed"), ("charge", "recovered")])
    async with Worker(billing.app, url):
        for name in ("fine", "failed", "recovered"):
            await ended(await client.start(billing.bill(name), id=name))
        await client.send("fine", "unread")
        await clock.skip(days=20)
        billing.broken.clear()
        await (await client.fork("recovered")).result()
        await ended(await client.fork("recovered", branch=True))
    await clock.skip(days=11)
    month = timedelta(days=30)
    assert await client.purge(Filter(), older_than=month) == 1
    assert await ids(client) == ["failed", "recovered", "recovered", "recovered"]

    await clock.skip(days=20)
    billing.app.retention(month)
    async with Worker(billing.app, url):
        await until(lambda: sql.fetchval("SELECT count(*) = 1 FROM forkflow.run"))
    assert await client.purge(Filter(ids="failed"), keep_failures=False) == 1
    for table in ("run", "checkpoint", "message", "fork_request"):
        assert await sql.fetchval(f"SELECT count(*) FROM forkflow.{table}") == 0


async def test_a_live_parents_finished_child_stays_and_a_purged_id_starts_afresh(app, client, url):
    runs = []

    @app.step
    async def work():
        runs.append(forkflow.current().idempotency_key)
        return len(runs)

    @app.workflow
    async def child():
        return await work()

    @app.workflow
    async def parent():
        handle = await forkflow.spawn(child().options(id="child"))
        await forkflow.receive("go")
        return await handle.result()

    async with Worker(app, url):
        for expected in (1, 2):
            handle = await client.start(parent(), id="parent")
            await until_status(client, "parent", "WAITING")
            await client.handle("child").result()
            assert await client.purge(Filter()) == 0
            await handle.send("go")
            assert await handle.result() == expected
            assert await client.purge(Filter()) == 2
    assert len(set(runs)) == 2


async def test_a_purge_beside_a_recovery_leaves_no_fork_without_its_history(client, url, monkeypatch):
    monkeypatch.setattr("forkflow.recovery.creating.CHUNK_SIZE", 10)
    monkeypatch.setattr("forkflow.runs.purging._TREES_AT_ONCE", 30)
    billing = Billing(broken=["charge"])
    async with Worker(billing.app, url):
        await asyncio.gather(*map(ended, await client.start_many(billing.bill(f"c{n}") for n in range(400))))
    billing.broken.clear()
    billing.runs.clear()
    recovery = await client.fork_many(Filter(status="ERROR"))
    progress, purged = await asyncio.gather(recovery.enqueued(), client.purge(Filter(), keep_failures=False))
    assert progress.skipped.get("purged", 0) == purged == 400 - progress.forked
    async with Worker(billing.app, url):
        assert (await recovery.finished()).succeeded == progress.forked
    assert billing.runs["look_up_usage"] == 0


def test_a_bad_retention_is_refused(app):
    with pytest.raises(forkflow.InvalidArgument, match="seconds or a timedelta"):
        app.retention("30 days")
