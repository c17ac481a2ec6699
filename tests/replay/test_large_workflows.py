"""A worker's memory doesn't depend on the size of what it claims."""

import asyncio

import psutil

import forkflow
from forkflow import Call, Filter
from forkflow_workers import Worker
from tests.support import ended, until

MIB = 2**20


async def test_large_inputs_and_histories_take_turns_and_small_ones_pass_them(client, app, url):
    running, most, gate = set(), [], asyncio.Event()

    @app.step
    async def fetch(size):
        return "x" * size

    @app.step
    async def use(name):
        if "~fork" not in forkflow.current().workflow_id:
            raise ValueError("not yet")
        running.add(name)
        most.append(len(running))
        await gate.wait()
        running.remove(name)

    @app.workflow
    async def job(name, text="", size=0):
        text += await fetch(size)
        await use(name)
        return len(text)

    @app.workflow
    async def small():
        return "done"

    sizes = [{"text": "x" * MIB}, {"size": MIB}] * 4 + [{"size": 5 * MIB}]
    async with Worker(app, url, loaded_mib=3):
        for handle in await client.start_many(job(n, **size) for n, size in enumerate(sizes)):
            await ended(handle)
        plan = await client.plan_fork(Filter(workflow=job))
        assert (plan.replayed, plan.problems) == (9, [])
        recovery = await client.fork_many(Filter(workflow=job))
        await until(lambda: running)
        assert await (await client.start(small())).result(30) == "done"
        gate.set()
        await recovery.finished(60)
    assert sorted([info.result async for info in client.list(Filter(forked_in=recovery.id))]) == [MIB] * 8 + [5 * MIB]
    assert max(most) <= 2


async def test_a_worker_that_claims_a_gigabyte_stays_small(client, sql, url, processes):
    await client.start_many(Call("quick", name="").options(id=f"{n}") for n in range(250))
    await sql.execute(
        f"""UPDATE forkflow.run SET input = '{{"name":"' || repeat('x', {4 * MIB}) || '"}}' WHERE id = '0'"""
    )
    await sql.execute(
        "UPDATE forkflow.run SET input = (SELECT input FROM forkflow.run WHERE id = '0'), workflow = 'gated'"
    )
    worker = await processes.worker(url)
    await until(lambda: processes.effects_file.stat().st_size > 0)
    assert await client.count(Filter(status="RUNNING")) == 250
    assert psutil.Process(worker.pid).memory_info().rss < 600 * MIB
