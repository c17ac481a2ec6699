"""A child that its parent's own code cancels cleans up, and the parent waits for that."""

import asyncio
from contextlib import suppress
from types import SimpleNamespace

import pytest

import forkflow
from forkflow_workers import Worker
from tests.support import ended, replay, until, until_status


@pytest.fixture
def shop(app):
    shop = SimpleNamespace(log=[], may_release=asyncio.Event(), error=None)
    shop.may_release.set()

    @app.step(once=True)
    async def reserve() -> str:
        shop.log.append("reserve")
        return "hold"

    @app.step(once=True, undoes=reserve)
    async def release(hold: str) -> None:
        await shop.may_release.wait()
        if shop.error:
            raise shop.error
        shop.log.append("release")

    @app.step(once=True)
    async def fall_back() -> None:
        shop.log.append("fall back")

    @app.workflow
    async def leg() -> None:
        hold = await reserve()
        try:
            await forkflow.receive("never")
        except asyncio.CancelledError:
            await release(hold)
            raise

    @app.workflow
    async def middle() -> None:
        await leg().options(id="leg")

    async def give_up() -> None:
        await forkflow.receive("give up")
        raise TimeoutError

    @app.workflow
    async def trip(how: str, falls_back: bool = True) -> str:
        child = middle() if how == "grandchild" else leg().options(id="leg")
        if how == "handle":
            handle = await forkflow.spawn(child)
            await forkflow.receive("give up")
            await handle.cancel()
        elif how == "timeout":
            with suppress(TimeoutError):
                await asyncio.wait_for(child, 3600)
        else:
            with suppress(ExceptionGroup):
                async with asyncio.TaskGroup() as group:
                    group.create_task(await_it(child))
                    group.create_task(give_up())
        if falls_back:
            await fall_back()
        return "gave up"

    async def await_it(child):
        await child

    async def start_and_give_up(client, clock, how, **arguments):
        handle = await client.start(trip(how, **arguments))
        await until(lambda: shop.log)
        await until_status(client, "leg", "WAITING")
        await until_status(client, handle.id, "WAITING")
        await (clock.skip(hours=2) if how == "timeout" else handle.send("give up"))
        return handle

    shop.give_up = start_and_give_up
    return shop


async def until_parent_waits_for_release(client, handle):
    async def is_releasing():
        return "release" in [effect.step for effect in await client.effects(handle.id)]

    await until(is_releasing)
    await until_status(client, handle.id, "WAITING")


@pytest.mark.parametrize("how", ["group", "timeout", "handle", "grandchild"])
async def test_the_child_cleans_up_before_its_parent_goes_on(app, client, url, sql, clock, tmp_path, shop, how):
    shop.may_release.clear()
    async with Worker(app, url):
        handle = await shop.give_up(client, clock, how)
        await until_parent_waits_for_release(client, handle)
        shop.may_release.set()
        assert await handle.result() == "gave up"
    assert (await replay(client, sql, app, url, handle.id)).result == "gave up"
    assert shop.log == ["reserve", "release", "fall back"]
    assert (await client.get("leg")).status == "CANCELLED"
    assert await client.failures() == []
    await client.export(forkflow.Filter(), tmp_path / "histories")
    assert await forkflow.check_replay(app, tmp_path / "histories")


async def test_one_slot_is_enough_for_both(app, client, url, clock, shop):
    async with Worker(app, url, concurrency=1):
        assert await (await shop.give_up(client, clock, "group")).result() == "gave up"
    assert shop.log == ["reserve", "release", "fall back"]


@pytest.mark.parametrize(
    ("error", "falls_back", "stop"), [(ValueError(), True, "ReplayMismatch"), (TimeoutError(), False, "OutcomeUnknown")]
)
async def test_a_clean_up_that_fails_stops_the_parent(app, client, url, clock, shop, error, falls_back, stop):
    shop.error = error
    async with Worker(app, url):
        handle = await shop.give_up(client, clock, "group", falls_back=falls_back)
        assert (await ended(handle)).error.type == stop
    assert shop.log == ["reserve"]


async def test_a_parent_that_has_returned_keeps_its_result_if_it_is_cancelled(app, client, url, clock, shop):
    shop.may_release.clear()
    async with Worker(app, url):
        handle = await shop.give_up(client, clock, "group", falls_back=False)
        await until_parent_waits_for_release(client, handle)
        await handle.cancel()
        assert await handle.result() == "gave up"
        shop.may_release.set()
        await ended(client.handle("leg"))
    assert shop.log == ["reserve", "release"]


async def test_replay_cancels_a_child_whose_cancellation_a_crash_lost(app, client, url, sql, clock, shop):
    lose = """
        CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER lose BEFORE UPDATE ON forkflow.run FOR EACH ROW WHEN (NEW.stop_reason IS NOT NULL)
        EXECUTE FUNCTION lose()
    """
    await sql.execute(lose)
    async with Worker(app, url):
        handle = await shop.give_up(client, clock, "group", falls_back=False)
        await handle.result()
    await sql.execute("DROP TRIGGER lose ON forkflow.run")
    assert (await client.get("leg")).status == "WAITING"
    await replay(client, sql, app, url, handle.id)
    assert ((await client.get("leg")).status, shop.log) == ("CANCELLED", ["reserve", "release"])
