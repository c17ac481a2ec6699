"""A `once` success is never repeated by a fork, wherever the call turns up the second time."""

import asyncio
import random
from contextlib import suppress

import pytest

import forkflow
from forkflow import ForkRefused
from forkflow_workers import Worker
from tests.support import ended


class Shop:
    def __init__(self, app):
        self.items, self.faults, self.charged = list("abcde"), {}, []
        chance = random.Random(7)

        @app.step
        async def load():
            return self.items

        @app.step
        async def look_up(item):
            await asyncio.sleep(chance.random() / 100)
            return item

        @app.step(once=True, retry=forkflow.Retry(attempts=1))
        async def charge(item):
            if fault := self.faults.pop(item, None):
                raise fault
            self.charged.append(item)

        @app.step
        async def report():
            if fault := self.faults.pop("report", None):
                raise fault

        self.load, self.look_up, self.charge, self.report = load, look_up, charge, report


@pytest.fixture
def shop(app):
    return Shop(app)


@pytest.mark.parametrize("from_step", ["load", "charge", 0])
async def test_a_success_on_the_second_try_of_a_loop_is_not_repeated(app, shop, client, url, from_step):
    @app.workflow
    async def flow():
        item = (await shop.load())[0]
        for _ in range(3):
            with suppress(ConnectionError):
                await shop.charge(item)
                break
        await shop.report()

    shop.faults = {"a": ConnectionError(), "report": ValueError()}
    async with Worker(app, url):
        source = await ended(await client.start(flow()))
        fork = await client.fork(source.id, from_step)
        await fork.result()
        assert shop.charged == ["a"]

        shop.items = ["corrected"]
        stopped = await ended(await client.fork(fork.id, 0))
        assert stopped.error.type == "ReplayMismatch"
        await (await client.fork(stopped.id, results={"charge": None})).result()
    assert shop.charged == ["a"]


async def test_a_corrected_list_charges_only_the_items_that_are_new(app, shop, client, url):
    @app.workflow
    async def flow():
        for item in await shop.load():
            with suppress(ValueError):
                await shop.charge(item)

    shop.items, shop.faults = list("abc"), {"a": ValueError()}
    async with Worker(app, url):
        handle = await client.start(flow())
        await handle.result()
        for items in ("cbd", "bdce"):
            shop.items = list(items)
            handle = await client.fork(handle.id, "load")
            await handle.result()
    assert shop.charged == list("bcde")


@pytest.mark.parametrize("style", ["pool", "semaphore"])
async def test_work_that_lands_in_other_branches_is_charged_once(app, shop, client, url, style):
    @app.workflow
    async def flow():
        queue, limit = await shop.load(), asyncio.Semaphore(2)

        async def drain():
            while queue:
                await shop.charge(await shop.look_up(queue.pop(0)))

        async def one(item):
            async with limit:
                await shop.charge(await shop.look_up(item))

        await (asyncio.gather(drain(), drain()) if style == "pool" else asyncio.gather(*map(one, queue)))

    async with Worker(app, url):
        for _ in range(10):
            shop.charged, shop.faults = [], {"d": ValueError()}
            source = await ended(await client.start(flow()))
            await (await client.fork(source.id, "load")).result()
            assert sorted(shop.charged) == list("abcde")


async def test_rerun_settles_the_unknown_call_and_repeats_no_other(app, shop, client, url):
    @app.workflow
    async def flow():
        for item in await shop.load():
            await shop.charge(item)

    shop.faults = {"c": ExceptionGroup("from a task group", [forkflow.OutcomeUnknown("no reply")])}
    async with Worker(app, url):
        source = await ended(await client.start(flow()))
        with pytest.raises(ForkRefused, match="isn't known"):
            await client.fork(source.id, "load")
        await (await client.fork(source.id, "load", rerun="charge")).result()
    assert shop.charged == list("abcde")


async def test_a_refund_outside_the_except_block_is_not_forgotten(app, shop, client, url):
    @app.workflow
    async def flow():
        await shop.charge("a")
        (outcome,) = await asyncio.gather(shop.report(), return_exceptions=True)
        if outcome:
            await shop.look_up("refund")

    shop.faults = {"report": ValueError()}
    async with Worker(app, url):
        source = await ended(await client.start(flow()))
        with pytest.raises(ForkRefused, match="'look_up' succeeded after the failure"):
            await client.fork(source.id, "report")


async def test_children_that_come_in_another_order_keep_their_once_history(app, shop, client, url):
    @app.workflow
    async def child(item):
        await shop.charge(item)

    @app.workflow
    async def flow():
        for item in await shop.load():
            await child(item)

    async with Worker(app, url):
        handle = await client.start(flow())
        await handle.result()
        for items in ("edcbaf", "fabcdeg"):
            shop.items = list(items)
            handle = await client.fork(handle.id, "load")
            await handle.result()
    assert shop.charged == list("abcdefg")
