"""A worker's budget for large results."""

import asyncio
import threading
import tracemalloc

import pytest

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
