"""asyncio's timers keep their deadlines, and a long one holds no slot."""

import asyncio

import pytest

import forkflow
from forkflow_workers import Worker
from tests.support import ended, replay, until_status


@pytest.mark.parametrize(("minutes", "expected"), [(30, "approved"), (90, "expired")])
async def test_what_came_first_wins_when_no_worker_was_there(app, client, url, sql, clock, minutes, expected):
    @app.workflow
    async def approval() -> str:
        try:
            return await asyncio.wait_for(forkflow.receive("answer"), 3600)
        except TimeoutError:
            return "expired"

    async with Worker(app, url):
        handle = await client.start(approval())
        await until_status(client, handle.id, "WAITING")
    await clock.skip(minutes=minutes)
    await handle.send("answer", "approved")
    await clock.skip(hours=2)
    async with Worker(app, url):
        assert await handle.result() == expected
    assert (await replay(client, sql, app, url, handle.id)).result == expected


async def test_no_step_begins_under_a_deadline_that_has_passed(app, client, url, clock):
    charged = []

    @app.step(once=True)
    async def charge() -> None:
        charged.append(1)

    @app.workflow
    async def order() -> None:
        async with asyncio.timeout(3600):
            await forkflow.sleep(60)
            await charge()

    async with Worker(app, url):
        handle = await client.start(order())
        await until_status(client, handle.id, "WAITING")
    await clock.skip(hours=2)
    async with Worker(app, url):
        assert (await ended(handle)).error.type == "TimeoutError"
    assert not charged


async def test_a_long_sleep_is_unloaded_and_a_live_fork_keeps_its_deadline(app, client, url, clock):
    @app.workflow
    async def nap() -> str:
        await asyncio.sleep(3600)
        return "rested"

    async with Worker(app, url):
        handle = await client.start(nap())
        await until_status(client, handle.id, "WAITING")
        wake_at = (await handle.get()).wake_at
        await clock.skip(minutes=30)
        fork = await client.fork(handle.id, cancel=True)
        await until_status(client, fork.id, "WAITING")
        assert (await fork.get()).wake_at == wake_at
        await clock.skip(minutes=31)
        assert await fork.result() == "rested"


async def test_parents_under_a_timeout_leave_their_slots_to_their_children(app, client, url):
    @app.workflow
    async def child(n: int) -> int:
        return n

    @app.workflow
    async def parent(n: int) -> int:
        async with asyncio.timeout(20):
            return await child(n)

    handles = await client.start_many(map(parent, range(6)))
    async with Worker(app, url, concurrency=2):
        assert [await handle.result() for handle in handles] == list(range(6))
