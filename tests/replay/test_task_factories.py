"""Whatever task factory the application sets, and whenever, workflows run and replay alike."""

import asyncio
import sys
import types
from contextlib import contextmanager

import anyio
import pytest
import sentry_sdk
from sentry_sdk.integrations.asyncio import patch_asyncio

from forkflow_workers import Worker
from tests.support import replay

needs_eager_tasks = pytest.mark.skipif(sys.version_info < (3, 12), reason="Python 3.11 has no eager tasks")


class OwnTask(asyncio.Task):
    pass


def sentry(loop):
    patch_asyncio()


def own_class(loop):
    loop.set_task_factory(lambda loop, coroutine, **options: OwnTask(coroutine, loop=loop, **options))


def eager(loop):
    loop.set_task_factory(asyncio.eager_task_factory)


def eager_own_class(loop):
    loop.set_task_factory(asyncio.create_eager_task_factory(OwnTask))


def eager_by_hand(loop):
    loop.set_task_factory(lambda loop, work, **options: OwnTask(work, loop=loop, **options | {"eager_start": True}))


def sentry_over_eager(loop):
    eager(loop)
    sentry(loop)


FACTORIES = [
    sentry,
    own_class,
    *(pytest.param(f, marks=needs_eager_tasks) for f in (eager, eager_own_class, eager_by_hand, sentry_over_eager)),
]


@contextmanager
def factory_removed():
    try:
        yield asyncio.get_running_loop()
    finally:
        asyncio.get_running_loop().set_task_factory(None)


def declare(app, as_completed=asyncio.as_completed):
    runs = []

    @app.step
    async def double(number: int) -> int:
        runs.append(number)
        return 2 * number

    async def twice(number):
        return await double(await double(number))

    @app.workflow
    async def race() -> list[int]:
        seen = [await each for each in as_completed([twice(number) for number in range(8)])]
        done, _ = await asyncio.wait([asyncio.create_task(twice(number)) for number in range(10, 18)])
        seen += [await double(task.result()) for task in done]  # in the order of a set
        async with anyio.create_task_group() as group:
            group.start_soon(twice, 20)
            group.start_soon(twice, 21)
        return [*seen, await asyncio.wait_for(twice(30), 60)]

    return race, runs


async def replays_alike(client, sql, app, url, handle, runs):
    first = await handle.result(30)
    assert (await replay(client, sql, app, url, handle.id)).status == "SUCCESS"
    assert await client.handle(handle.id).result() == first
    assert len(runs) == 46


@pytest.mark.parametrize("install", FACTORIES)
@pytest.mark.parametrize("is_first", [True, False], ids=["before the worker", "after the worker"])
async def test_a_task_factory_changes_nothing_in_a_workflow(app, client, sql, url, install, is_first):
    race, runs = declare(app)
    with factory_removed() as loop:
        if is_first:
            install(loop)
        async with Worker(app, url):
            if not is_first:
                install(loop)
            factory, handle = loop.get_task_factory(), await client.start(race())
            await handle.result(30)
        assert loop.get_task_factory() is factory
        await replays_alike(client, sql, app, url, handle, runs)
    await replays_alike(client, sql, app, url, handle, runs)


async def test_sentry_still_gives_each_task_of_a_step_a_scope_of_its_own(app, client, url):
    async def scope():
        return sentry_sdk.get_isolation_scope()

    @app.step
    async def count_scopes() -> int:
        return len({id(each) for each in await asyncio.gather(scope(), scope())})

    @app.workflow
    async def flow() -> int:
        return await count_scopes()

    with factory_removed() as loop:
        async with Worker(app, url):
            sentry(loop)
            assert await (await client.start(flow())).result(30) == 2


async def test_a_module_named_like_asyncio_is_not_taken_for_it(app, client, sql, url):
    helpers = types.ModuleType("asyncio_helpers")
    exec("import asyncio\ndef as_completed(work): return asyncio.as_completed(work)", vars(helpers))
    race, runs = declare(app, helpers.as_completed)
    async with Worker(app, url):
        await (handle := await client.start(race())).result(30)
    await replays_alike(client, sql, app, url, handle, runs)
