"""A worker's budget for large results."""

import asyncio
import threading
import tracemalloc

import pytest

from forkflow import Filter
from forkflow_workers import Worker
from tests.support import until

MIB = 2**20


async def test_large_results_that_all_come_at_once_stay_within_a_bound(app, client, url):
    waiting, together = [], asyncio.Event()

    @app.step
    async def fetch(number):
        waiting.append(number)
        await together.wait()
        return f"{number:08}" * (MIB // 8)

    @app.step
    async def pause(): ...

    @app.workflow
    async def job(number):
        text = await fetch(number)
        await pause()
        return int(text[-8:])

    handles = await client.start_many(map(job, range(80)))
    async with Worker(app, url, loaded_mib=4):
        await until(lambda: len(waiting) == 80)
        tracemalloc.start()
        try:
            together.set()
            assert [await handle.result() for handle in handles] == list(range(80))
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert len(waiting) == 80
    assert peak < 60 * MIB  # with no budget it is over 160


@pytest.mark.parametrize("once", [False, True])
async def test_steps_known_to_be_large_take_turns_and_small_ones_go_on(app, client, url, once):
    gate, running = threading.Event(), []

    @app.step(once=once)
    def fetch(number):
        running.append(number)
        gate.wait(60)
        return "x" * MIB

    @app.workflow
    async def job(number):
        return number and len(await fetch(number))

    async with Worker(app, url, loaded_mib=4):
        gate.set()
        await (await client.start(job(-1))).result()
        gate.clear()
        handles = await client.start_many(map(job, range(1, 9)))
        await until(lambda: len(running) >= 4)
        await (await client.start(job(0))).result()
        assert len(running) == 4
        gate.set()
        assert [await handle.result() for handle in handles] == [MIB] * 8


async def test_workflows_that_outgrow_the_budget_together_all_finish(app, client, url):
    @app.step
    async def fetch(number):
        await asyncio.sleep(0)
        return "x" * 100_000

    @app.workflow
    async def job():
        rounds = [await asyncio.gather(*map(fetch, range(width))) for width in (2, 3, 4)]
        return sum(len(text) for texts in rounds for text in texts)

    handles = await client.start_many(job() for _ in range(12))
    async with Worker(app, url, loaded_mib=1):
        assert [await handle.result(timeout=60) for handle in handles] == [900_000] * 12


async def test_a_first_wave_of_large_effects_is_committed_and_then_takes_turns(app, client, url):
    charged, holding, together, gate = [], [], asyncio.Event(), asyncio.Event()

    @app.step(once=True)
    async def charge(number):
        charged.append(number)
        await together.wait()
        return "x" * MIB

    @app.step
    async def hold(number):
        holding.append(number)
        await gate.wait()

    @app.workflow
    async def job(number):
        receipt = await charge(number)
        await hold(number)
        return len(receipt)

    handles = await client.start_many(map(job, range(12)))
    async with Worker(app, url, loaded_mib=4) as worker:
        await until(lambda: len(charged) == 12)
        together.set()
        await until(lambda: len(worker._services.pool.held_up.waits) + len(holding) == 12)
        assert len(holding) <= 4
        assert [(await client.effects(handle.id))[0].state for handle in handles] == ["DONE"] * 12
        gate.set()
        assert [await handle.result() for handle in handles] == [MIB] * 12
    assert len(charged) == 12


@pytest.mark.parametrize("once", [False, True])
async def test_small_results_add_up_and_those_that_wait_leave_their_slots_to_other_kinds(app, client, url, once):
    holding, gate = [], asyncio.Event()

    @app.step(once=once)
    async def page(number):
        return "x" * 60_000

    @app.step
    async def hold():
        holding.append(1)
        await gate.wait()

    @app.workflow
    async def book():
        pages = [await page(number) for number in range(8)]
        await hold()
        return len(pages)

    @app.workflow
    async def other(): ...

    handles = await client.start_many(book() for _ in range(20))
    async with Worker(app, url, loaded_mib=1, concurrency=6) as worker:
        pool = worker._services.pool
        await until(lambda: pool.held_up.crowded and len(pool.held_up.waits) + len(holding) == len(pool.held))
        await (await client.start(other())).result()
        assert len(holding) <= 3
        assert await client.count(Filter(status="PENDING")) >= 10
        gate.set()
        assert [await handle.result() for handle in handles] == [8] * 20
