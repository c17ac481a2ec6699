"""One pass through every feature, for tests of the ways to reach the database."""

import asyncio
from datetime import UTC, datetime

import forkflow
from forkflow import Filter
from forkflow_workers import Worker
from tests.support import ended, until_status


def shop(signature, broken):
    app = forkflow.App(version="v1")
    app.queue("limited", concurrency=2, rate=1000, per_key=1)

    @app.transaction
    async def reserve(connection, item: str) -> str:
        return await connection.fetchval("SELECT $1::text", item)

    @app.step(once=True)
    async def charge(item: str) -> str:
        if broken:
            raise ConnectionError("the bank is down")
        return f"{item} from {signature}"

    @app.workflow(queue="limited")
    async def pack(item: str) -> str:
        return await reserve(item)

    @app.workflow
    async def order(item: str) -> str:
        await forkflow.publish("packed", await pack(item))
        await forkflow.sleep(0.01)
        return f"{await charge(item)} to {await forkflow.receive('address')}"

    @app.workflow
    async def stocktake() -> None:
        pass

    app.schedule("@yearly", stocktake)
    return app, order


async def take_tour(url, *, schema="forkflow"):
    broken = ["charge"]
    app, order = shop(schema, broken)
    async with forkflow.connect(url, schema=schema) as client, Worker(app, url, schema=schema):
        orders = await client.start_many(order(id).options(id=id, dedupe=id) for id in ("tea", "jam", "oil"))
        await asyncio.gather(*map(ended, orders))
        assert await orders[0].value("packed") == "tea"
        (group,) = await client.failures()
        assert (group.count, group.failed_step) == (3, "charge")

        broken.clear()
        for handle in orders[:2]:
            await handle.send("address", "Oslo")
        waiting = await client.fork("oil")
        await until_status(client, waiting.id, "WAITING")
        assert await waiting.cancel()
        await until_status(client, waiting.id, "CANCELLED")
        failed = Filter(ids=["tea", "jam", "oil"])
        assert (await client.plan_fork(failed)).skipped == {"already_forked": 1}
        assert (await (await client.fork_many(failed, canary=1)).finished()).succeeded == 2
        assert await (await orders[1].latest()).result() == f"jam from {schema} to Oslo"

        await client.queue("limited").update(concurrency=3)
        new_year = datetime(2020, 1, 1, tzinfo=UTC)
        (tick,) = await client.schedule("stocktake").backfill(new_year, new_year)
        await tick.result()
        assert (len(await client.workers()), await client.stranded()) == (1, [])
        assert await client.purge(Filter(), keep_failures=False) == 10
        assert await client.count() == 0
