import asyncio
from datetime import UTC, datetime

import pytest
from pydantic import SecretStr

import forkflow
from forkflow import Call, Filter
from forkflow_workers import Worker
from tests.deploys.shop import shop, until_count
from tests.support import until


async def versions_that_run(client):
    handles = await client.start_many(Call("which") for _ in range(20))
    return set(await asyncio.gather(*(handle.result() for handle in handles)))


async def test_starts_go_to_the_newest_live_version_until_it_is_rolled_back(client, url):
    async with Worker(shop("v1", []), url):
        async with Worker(shop("v2", []), url), Worker(shop("v1", []), url):
            assert await versions_that_run(client) == {"v2"}
            assert await (await client.start(Call("which"), version="v1")).result() == "v1"
            listed = [(each.name, each.workers, each.is_current) for each in await client.versions()]
            assert listed == [("v2", 1, True), ("v1", 2, False)]

            await client.set_current_version("v1")
            assert await versions_that_run(client) == {"v1"}
            async with Worker(shop("v3", []), url):
                assert await versions_that_run(client) == {"v3"}
        assert await versions_that_run(client) == {"v1"}
        with pytest.raises(forkflow.NotFound, match=r"'v3' has no live worker.*v1"):
            await client.set_current_version("v3")


async def test_an_older_version_serves_the_queues_that_the_current_one_does_not(client, url):
    async with Worker(shop("v1", []), url), Worker(shop("v2", []), url, queues="other"):
        assert await versions_that_run(client) == {"v1"}


def declaring(version, cron, limit):
    app = shop(version, [])
    app.queue("billing", concurrency=limit)
    app.schedule(cron, app.workflows["which"])
    return app


async def test_declarations_are_those_of_the_current_version(client, url):
    async def declared():
        return (await client.schedule("which").get()).cron, (await client.queue("billing").get()).concurrency

    async def is_as_v1_says():
        return await declared() == ("0 0 1 1 *", 50)

    v1, v2 = declaring("v1", "0 0 1 1 *", 50), declaring("v2", "0 0 2 2 *", 2)
    async with Worker(v1, url), Worker(v2, url), Worker(v1, url):
        assert await declared() == ("0 0 2 2 *", 2)
        await client.set_current_version("v1")
        await until(is_as_v1_says)


async def test_retention_is_that_of_the_current_version(client, url):
    v1 = shop("v1", [])
    async with Worker(v1, url) as old, Worker(shop("v2", []), url):
        await until(lambda: not old._services.declarations.is_current)
        v1.retention(0.01)
        await versions_that_run(client)
        await asyncio.sleep(0.7)  # a turn of retention, which must do nothing
        assert await client.count() == 20
        await client.set_current_version("v1")
        await until_count(client, 0)


async def test_a_schedule_that_the_current_version_dropped_is_shown_so_and_can_be_deleted(client, url):
    schedule = client.schedule("which")

    async def is_undeclared():
        return not (await schedule.get()).is_declared

    async with Worker(declaring("v1", "0 0 1 1 *", 1), url):
        with pytest.raises(forkflow.InvalidArgument, match="A live worker declares"):
            await schedule.delete()
        with pytest.raises(forkflow.InvalidArgument, match="Change it there"):
            await schedule.update("@daily")
        async with Worker(shop("v2", []), url):
            await until(is_undeclared)
            await schedule.delete()
            assert await client.schedules() == []
        await until(client.schedules)


async def test_a_schedule_declared_after_the_worker_started_fires(client, url):
    app = shop("v1", [])
    async with Worker(app, url):
        app.schedule("* * * * * *", app.workflows["which"])
        await until(lambda: client.count(Filter(status="SUCCESS")))


async def test_a_start_by_name_gets_the_declared_queue_and_timeout(app, client, url):
    @app.step
    async def hang() -> None:
        await asyncio.Event().wait()

    @app.workflow(queue="slow", timeout=0.1)
    async def report() -> None:
        await hang()

    async with Worker(app, url, grace=0):
        handle = await client.start(Call("report"))
        with pytest.raises(forkflow.WorkflowTimeout):
            await handle.result()
    between_deploys, elsewhere = await client.start(Call("report")), await client.start(Call("report"), queue="default")
    assert [(await each.get()).queue for each in (handle, between_deploys, elsewhere)] == ["slow", "slow", "default"]


async def test_a_schedule_is_created_changed_and_deleted_at_run_time(app, client, url, clock):
    @app.workflow
    async def digest(user: str) -> tuple[str, datetime | None]:
        return user, forkflow.current().scheduled_at

    await clock.set(datetime(2030, 1, 1, tzinfo=UTC))
    for _ in range(2):
        schedule = await client.create_schedule("ann", "0 9 * * *", digest("ann"), timezone="Europe/Berlin")
    with pytest.raises(forkflow.IdConflict):
        await client.create_schedule("ann", "0 9 * * *", digest("bob"))
    await schedule.update("0 10 * * *")
    tick = datetime(2030, 1, 1, 9, tzinfo=UTC)
    async with Worker(app, url):
        await clock.set(tick)
        await until_count(client, 1, status="SUCCESS")
        (run,) = [each async for each in client.list()]
        assert run.result == ("ann", tick)
        assert (await (await client.fork(run.id, from_step=0)).result())[1] == tick
        assert await (await client.start(digest("bob"))).result() == ("bob", None)
    await schedule.delete()
    with pytest.raises(forkflow.NotFound):
        await schedule.get()


async def test_a_schedule_with_a_secret_can_be_created_twice(client, monkeypatch):
    monkeypatch.setenv("FORKFLOW_KEYS", forkflow.new_key())
    for _ in range(2):
        await client.create_schedule("sync", "@daily", Call("sync", token=SecretStr("a")))
    with pytest.raises(forkflow.IdConflict):
        await client.create_schedule("sync", "@daily", Call("sync", token=SecretStr("b")))
