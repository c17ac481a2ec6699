"""Cancellation and timeouts let a saga clean up."""

import asyncio
from contextlib import AsyncExitStack, suppress
from types import SimpleNamespace

import pytest

import forkflow
from forkflow_workers import Worker
from tests.support import ended, forever, replay, until, until_status


@pytest.fixture
def shop(app):
    shop = SimpleNamespace(log=[], may_reserve=asyncio.Event(), may_release=asyncio.Event())
    shop.may_reserve.set()
    shop.may_release.set()

    @app.step(once_per="order")
    async def reserve(order: int) -> str:
        shop.log.append(f"reserve {order}")
        await shop.may_reserve.wait()
        return f"hold {order}"

    @app.step(once=True, undoes=reserve)
    async def release(hold: str) -> None:
        await shop.may_release.wait()
        shop.log.append(f"release {hold}")

    @app.workflow
    async def saga(order: int) -> str:
        hold = await reserve(order)
        try:
            return await forkflow.receive("paid")
        except asyncio.CancelledError:
            await forkflow.sleep(0.01)
            await release(hold)
            raise

    shop.saga, shop.reserve, shop.release = saga, reserve, release
    return shop


async def test_a_cancelled_saga_cleans_up_once_and_its_fork_reserves_again(app, client, url, sql, shop):
    async with Worker(app, url):
        handle = await client.start(shop.saga(1))
        await until_status(client, handle.id, "WAITING")
        assert await handle.cancel()
        with pytest.raises(forkflow.WorkflowCancelled):
            await handle.result()
    assert (await replay(client, sql, app, url, handle.id)).status == "CANCELLED"
    assert shop.log == ["reserve 1", "release hold 1"]
    assert await client.failures() == []

    async with Worker(app, url):
        fork = await client.fork(handle.id)
        await fork.send("paid", "yes")
        assert await fork.result() == "yes"
    assert shop.log == ["reserve 1", "release hold 1", "reserve 1"]
    assert [effect.state for effect in await client.effects(fork.id)] == ["UNDONE", "DONE", "DONE"]


async def test_an_effect_under_way_finishes_and_is_undone(app, client, url, shop):
    shop.may_reserve.clear()
    async with Worker(app, url):
        handle = await client.start(shop.saga(1))
        await until(lambda: shop.log)
        await handle.cancel()
        with pytest.raises(forkflow.ForkRefused, match="cleaning up"):
            await client.fork(handle.id, cancel=True)
        shop.may_reserve.set()
        assert (await ended(handle)).status == "CANCELLED"
    assert shop.log == ["reserve 1", "release hold 1"]


@pytest.mark.parametrize("swallows", [False, True])
async def test_a_plain_step_is_interrupted_and_undeclared_clean_up_holds_a_fork_back(app, client, url, sql, swallows):
    log = []

    @app.step
    async def work() -> None:
        log.append("work")
        with suppress(*[asyncio.CancelledError] * swallows):
            await forever()

    @app.step
    async def tidy() -> None:
        log.append("tidy")

    @app.workflow
    async def job() -> None:
        try:
            await work()
            log.append("went on")
        finally:
            await tidy()

    async with Worker(app, url):
        handle = await client.start(job())
        await until(lambda: log)
        await handle.cancel()
        assert (await ended(handle)).status == "CANCELLED"
    assert (await replay(client, sql, app, url, handle.id)).status == "CANCELLED"
    assert log == ["work", "tidy"]
    with pytest.raises(forkflow.ForkRefused) as refusal:
        await client.fork(handle.id)
    assert refusal.value.reason == "compensated"


@pytest.mark.parametrize("how", ["cancel", "timeout"])
async def test_descendants_clean_up_too_and_a_fork_does_it_all_again(app, client, url, clock, shop, how):
    @app.workflow(timeout=3600)
    async def trip() -> str:
        hold = await shop.reserve(1)
        try:
            return await shop.saga(2).options(id="leg")
        except asyncio.CancelledError:
            await shop.release(hold)
            raise

    async with Worker(app, url):
        handle = await client.start(trip())
        await until(lambda: len(shop.log) == 2)
        await until_status(client, "leg", "WAITING")
        await (handle.cancel() if how == "cancel" else clock.skip(hours=2))
        info = await ended(handle)
        expected = ("CANCELLED", "WorkflowCancelled") if how == "cancel" else ("ERROR", "WorkflowTimeout")
        assert (info.status, info.error.type) == expected
        assert (await ended(client.handle("leg"))).status == "CANCELLED"
        assert sorted(shop.log[2:]) == ["release hold 1", "release hold 2"]

        fork = await client.fork(handle.id)
        await until(lambda: len(shop.log) == 6)
        await client.send("leg", "paid", "yes")
        assert await fork.result() == "yes"
    assert shop.log[4:] == ["reserve 1", "reserve 2"]


async def test_force_a_live_fork_and_one_that_has_not_started_run_no_clean_up(app, client, url, shop):
    unstarted = await client.start(shop.saga(0))
    await unstarted.cancel()
    assert (await unstarted.get()).status == "CANCELLED"
    async with Worker(app, url):
        forced, moved = await client.start_many(map(shop.saga, (1, 2)))
        for handle in (forced, moved):
            await until_status(client, handle.id, "WAITING")
        await forced.cancel(force=True)
        assert (await forced.get()).status == "CANCELLED"
        fork = await client.fork(moved.id, cancel=True)
        await fork.send("paid", "yes")
        assert await fork.result() == "yes"
    assert sorted(shop.log) == ["reserve 1", "reserve 2"]


async def test_clean_up_is_bounded(app, client, url, clock, shop):
    shop.may_release.clear()
    async with Worker(app, url):
        handle = await client.start(shop.saga(1))
        await until_status(client, handle.id, "WAITING")
        await handle.cancel()

        async def is_releasing():
            return len(await client.effects(handle.id)) == 2

        await until(is_releasing)
        await clock.skip(minutes=6)
        with pytest.raises(forkflow.WorkflowCancelled, match="clean-up didn't end"):
            await handle.result()
    (group,) = await client.failures()
    assert await client.count(group.filter) == 1
    with pytest.raises(forkflow.ForkRefused) as refusal:
        await client.fork(handle.id)
    assert refusal.value.reason == "outcome_unknown"
    shop.may_release.set()
    async with Worker(app, url):
        assert (await ended(await client.fork(handle.id, rerun=["release"]))).status == "CANCELLED"
    assert (shop.log, await client.failures()) == (["reserve 1", "release hold 1"], [])


async def test_a_fork_of_a_clean_up_that_crashed_its_workers_stays_cancelled(app, client, url, sql, shop):
    async with Worker(app, url):
        handle = await client.start(shop.saga(1))
        await until_status(client, handle.id, "WAITING")
    await handle.cancel()
    await sql.execute("UPDATE forkflow.run SET status = 'ERROR', cause = 1, finished_at = now()")  # as the reaper does
    async with Worker(app, url):
        assert (await ended(await client.fork(handle.id))).status == "CANCELLED"
    assert shop.log == ["reserve 1", "release hold 1"]


async def test_a_clean_up_that_no_worker_reached_in_time_is_run_by_a_fork(app, client, url, clock, shop):
    async with Worker(app, url):
        handle = await client.start(shop.saga(1))
        await until_status(client, handle.id, "WAITING")
        await client.queue("default").pause()
        await handle.cancel()
        await clock.skip(minutes=6)
        await ended(handle)
        await client.queue("default").resume()
        (group,) = await client.failures()
        await (await client.fork_many(group.filter)).finished()
    assert (shop.log, await client.failures()) == (["reserve 1", "release hold 1"], [])


async def test_a_timeout_fires_on_a_paused_queue(app, client, url, sql, clock, shop):
    async with Worker(app, url):
        handle = await client.start(shop.saga(1), timeout=60)
        await until_status(client, handle.id, "WAITING")
        await client.queue("default").pause()
        await clock.skip(minutes=2)
        await until(lambda: sql.fetchval("SELECT stop_reason FROM forkflow.run"))
        await clock.skip(minutes=6)
        with pytest.raises(forkflow.WorkflowTimeout, match="clean-up didn't end"):
            await handle.result()


@pytest.mark.parametrize("from_step", [None, "release"])
async def test_a_failed_clean_up_is_a_failure_and_a_recovery_only_finishes_it(app, client, url, from_step):
    log, broken = [], {"b"}

    @app.step(once=True)
    async def reserve(seat: str) -> str:
        log.append(f"reserve {seat}")
        return seat

    @app.step(once=True, undoes=reserve)
    async def release(seat: str) -> None:
        if seat in broken:
            raise ValueError("no broom")
        log.append(f"release {seat}")

    @app.workflow
    async def job() -> None:
        async with AsyncExitStack() as undo:
            for seat in "abc":
                undo.push_async_callback(release, await reserve(seat))
            await forkflow.receive("go")
            log.append("went on")

    async with Worker(app, url):
        handle = await client.start(job())
        await until_status(client, handle.id, "WAITING")
        await handle.cancel()
        info = await ended(handle)
        assert (info.status, info.failed_step, info.error.cause.message) == ("CANCELLED", "release", "no broom")
        await handle.send("go")
        with pytest.raises(forkflow.ForkRefused) as refusal:
            await client.fork(handle.id, 0)
        assert refusal.value.reason == "cleanup_unfinished"

        for _ in range(2):  # the first try fails again
            (group,) = await client.failures()
            assert (group.failed_step, group.sample_ids) == ("release", [(await handle.latest()).id])
            plan = await client.plan_fork(group.filter, from_step)
            assert (await (await plan.apply()).finished()).cancelled == 1
            broken.clear()
        assert await client.failures() == []
        assert log == ["reserve a", "reserve b", "reserve c", "release c", "release a", "release b"]

        await (await client.fork((await handle.latest()).id)).result()
    assert log[6:10] == ["reserve a", "reserve b", "reserve c", "went on"]


async def test_a_live_fork_that_is_cancelled_before_its_first_claim_cleans_up(app, client, url, shop):
    async with Worker(app, url):
        handle = await client.start(shop.saga(1))
        await until_status(client, handle.id, "WAITING")
    with pytest.warns(forkflow.NoLiveWorkerWarning):
        fork = await client.fork((await client.fork(handle.id, cancel=True)).id, cancel=True)
    assert await handle.cancel()
    async with Worker(app, url):
        assert (await ended(fork)).status == "CANCELLED"
    assert shop.log == ["reserve 1", "release hold 1"]
    assert await client.failures() == []
    assert not await handle.send("paid")


async def test_clean_up_goes_on_after_a_restart_and_a_child_that_it_spawns_outlives_it(app, client, url, clock):
    log = []

    @app.step
    async def note(text: str) -> None:
        log.append(text)

    @app.workflow
    async def later() -> None:
        await forkflow.sleep(3600)
        await note("later")

    @app.workflow
    async def job() -> None:
        try:
            await asyncio.gather(forkflow.sleep(9999), forkflow.receive("never"))
        finally:
            await note("first")
            await forkflow.spawn(later().options(id="later"))
            await forkflow.sleep(60)
            await note("second")

    async with Worker(app, url):
        handle = await client.start(job())
        await until_status(client, handle.id, "WAITING")
        await handle.cancel()
        await until(lambda: log)
        await until_status(client, handle.id, "WAITING")
        await until_status(client, "later", "WAITING")
    assert await handle.cancel()
    await clock.skip(minutes=2)
    async with Worker(app, url):
        assert (await ended(handle)).status == "CANCELLED"
        await clock.skip(hours=1)
        await client.handle("later").result()
    assert log == ["first", "second", "later"]


async def test_wherever_a_cancellation_lands_all_that_was_done_is_undone(app, client, url, sql, shop):
    @app.workflow
    async def basket(first: int) -> None:
        holds = []

        async def add(order):
            holds.append(await shop.reserve(order))

        try:
            await add(first)
            await asyncio.gather(add(first + 1), add(first + 2), asyncio.sleep(0.002))
            await add(first + 3)
            await forkflow.receive("never")
        finally:
            for hold in holds:
                await shop.release(hold)

    handles = []
    async with Worker(app, url):
        for offset in range(20):
            handles.append(handle := await client.start(basket(10 * offset)))
            for _ in range(offset):
                await handle.get()
            if offset == 19:  # on a slow machine, all the others may be cancelled before they begin
                await until_status(client, handle.id, "WAITING")
            await handle.cancel()
        infos = [await ended(handle) for handle in handles]
    assert {(info.status, info.error and info.error.cause) for info in infos} == {("CANCELLED", None)}
    states = await sql.fetch("SELECT DISTINCT state FROM forkflow.effects WHERE step = 'reserve'")
    assert [row["state"] for row in states] == ["UNDONE"]
