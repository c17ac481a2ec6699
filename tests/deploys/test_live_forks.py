from datetime import timedelta

import pytest

from forkflow import Call, Filter
from forkflow_workers import Worker
from tests.deploys.shop import MONTH, shop, until_count

pytestmark = pytest.mark.filterwarnings("ignore::forkflow.NoLiveWorkerWarning")
LIVE = ["PENDING", "WAITING"]


async def test_moves_in_a_row_keep_delays_back_off_and_dedupe(client, url, clock):
    log = []
    async with Worker(shop("v1", log), url):
        dunning = await client.start(Call("dunning"), dedupe="d")
        delayed = await client.start(Call("which"), delay=MONTH, version="v1")
        await until_count(client, 1, status="WAITING")
    due = (await delayed.get()).wake_at

    for version in ("v2", "v3"):
        async with Worker(shop(version, log), url):
            recovery = await client.fork_many(Filter(status=LIVE), version=version, cancel=True)
            assert (await recovery.enqueued()).forked == 2
            await until_count(client, 1, status="WAITING", version=version)
            await recovery.pause("to look")
            await recovery.resume()
    dunning, delayed = await dunning.latest(), await delayed.latest()
    assert (await delayed.get()).wake_at == due
    assert (await client.start(Call("dunning"), dedupe="d")).id == dunning.id
    assert log == [("attempt", 1)]

    async with Worker(shop("v3", log), url):
        await clock.skip(days=31)
        assert [await dunning.result(), await delayed.result()] == ["v3", "v3"]
    assert log == [("attempt", 1), ("attempt", 2)]
    assert [each.state for each in await client.effects(dunning.id)] == ["DONE"]


async def test_cancel_reaches_the_live_successor_and_its_children(client, url):
    async with Worker(shop("v1", []), url):
        first = await client.start(Call("family"))
        await until_count(client, 2, status="WAITING")
    await client.fork((await client.fork(first.id, cancel=True)).id, cancel=True)
    assert await client.cancel(first.id)
    async with Worker(shop("v1", []), url):
        await until_count(client, 4, status="CANCELLED")
    assert not await client.cancel(first.id)


async def test_a_fork_takes_its_versions_declared_timeout_unless_one_was_chosen(client, url, sql, processes):
    async def settings(handle):
        return tuple(await sql.fetchrow("SELECT queue, timeout, priority FROM forkflow.run WHERE id = $1", handle.id))

    minute, hour, day = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
    v1 = shop("v1", [], timeout=minute)
    async with Worker(v1, url):
        call = v1.workflows["which"]()
        typed, named, own = await client.start_many([call, Call("which"), call.options(timeout=day)])
        await until_count(client, 3, status="SUCCESS")
    async with Worker(shop("v2", [], timeout=hour), url):
        forks = [await client.fork(each.id, 0, "v2") for each in (typed, named, own)]
        assert [(await settings(each))[1] for each in forks] == [hour, hour, day]
        await until_count(client, 6, status="SUCCESS")
        changed = await client.fork(forks[0].id, 0, queue="urgent", timeout=day, priority=5)
        assert await settings(changed) == ("urgent", day, 5)

        flags = "--from-step", "0", "--new-queue", "slow", "--new-timeout", "1m", "--new-priority", "2"
        assert (await processes.run("fork", forks[1].id, *flags, "--url", url))[0] == 0
        assert await settings(await named.latest()) == ("slow", minute, 2)


async def test_a_fork_that_fails_after_a_move_can_be_recovered_while_the_others_sleep(client, url):
    async with Worker(shop("v1", []), url):
        await client.start_many([Call("subscribe", customer="ann"), Call("dunning")])
        await until_count(client, 2, status="WAITING")
    async with Worker(shop("v2", [], checks_fraud=True), url):
        await (await client.fork_many(Filter(status=LIVE), version="v2", cancel=True)).enqueued()
        await until_count(client, 1, status="ERROR")
    async with Worker(shop("v3", []), url):
        progress = await (await client.fork_many(Filter(unrecovered=True), version="v3")).enqueued()
    assert (progress.forked, progress.skipped) == (1, {})


async def test_cancelling_a_move_loses_neither_a_workflow_nor_its_delay(client):
    delayed = await client.start(Call("which"), delay=MONTH, version="v1")
    due = (await delayed.get()).wake_at
    move = await client.fork_many(Filter(status=LIVE), version="typo", cancel=True)
    await move.enqueued()
    await move.cancel()
    (group,) = await client.failures()
    await (await client.fork_many(group.filter, version="v1")).enqueued()
    info = await (await delayed.latest()).get()
    assert (info.status, info.version, info.wake_at) == ("PENDING", "v1", due)
