"""Sleep, children, messages and limited queues."""

import asyncio
import statistics
from collections.abc import AsyncIterator

import psutil

from benchmarks.checks import require
from benchmarks.features import app
from benchmarks.features.rig import rig, timed
from benchmarks.server import Server
from forkflow import Filter

BILLS = 20_000
REPEATS = 3
WATCH_SECONDS = 5


async def sleepers(server: Server) -> AsyncIterator[str]:
    async with rig(server) as r:
        async with r.worker() as worker:
            yield f"idle worker: {await _usage(worker)}"
            for total, count in ((10_000, 10_000), (100_000, 90_000)):
                await r.client.start_many(app.sleeper() for _ in range(count))
                await r.drained()
                require("sleepers", await r.client.count(Filter(status="WAITING")), total)
                yield f"the same worker, having put {total:,} to sleep: {await _usage(worker)}"
        # Copies of those rows, since putting 900,000 more to sleep would only take time.
        await r.sql.execute("""
            INSERT INTO forkflow.run (id, workflow, queue, version, status, started_at, wake_at, input)
            SELECT id || copy, workflow, queue, version, status, started_at, wake_at, input
            FROM forkflow.run, generate_series(1, 9) AS copy
        """)
        await r.sql.execute("CHECKPOINT")
        beside_sleepers = await r.billing_rate([{}] * BILLS)
    async with rig(server) as r:
        alone = await r.billing_rate([{}] * BILLS)
    yield f"bills a second: {alone:,.0f} alone, {beside_sleepers:,.0f} beside a million"


async def children(server: Server) -> AsyncIterator[str]:
    for parent in (app.fan_out, app.one_by_one):
        for count in (1000, 10_000):
            async with rig(server) as r, r.worker():
                seconds, total = await timed((await r.client.start(parent(count))).result())
                require("the children's sum", total, sum(range(count)))
                yield f"{parent.name}, {count:,} children: {seconds:.2f} s, {1000 * seconds / count:.2f} ms each"


async def messages(server: Server) -> AsyncIterator[str]:
    for count in (1000, 10_000):
        async with rig(server) as r, r.worker():
            handle = await r.client.start(app.reader(count))

            async def converse(handle=handle, count=count) -> int:
                for number in range(count):
                    await handle.send("numbers", number)
                return await handle.result()

            seconds, total = await timed(converse())
            require("the messages' sum", total, sum(range(count)))
            yield f"{count:,} messages, sent one by one: {seconds:.2f} s, {1000 * seconds / count:.2f} ms each"


async def queues(server: Server) -> AsyncIterator[str]:
    cases = {
        "no limit": [{}] * BILLS,
        "a global limit": [{"queue": "limited"}] * BILLS,
        "a limit for each of 10,000 keys": [{"queue": "keyed", "key": f"k{n % 10_000}"} for n in range(BILLS)],
    }
    rates: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(REPEATS):
        for name, options in cases.items():
            async with rig(server) as r:
                rates[name].append(await r.billing_rate(options))
    for name, found in rates.items():
        median = statistics.median(found)
        yield f"{name}: {median:,.0f} a second, {median / statistics.median(rates['no limit']):.0%}"


async def _usage(worker: psutil.Process) -> str:
    worker.cpu_percent()
    await asyncio.sleep(WATCH_SECONDS)
    return f"{worker.memory_info().rss / 2**20:.0f} MB, {worker.cpu_percent():.1f}% of a core"
