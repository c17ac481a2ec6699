"""Throughput with a distant database, and beside an old snapshot."""

import asyncio
import statistics
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from benchmarks.rig import database, proxy
from benchmarks.rig.bench import Bench
from benchmarks.rig.deployment import deployment, python
from benchmarks.rig.meter import timed
from benchmarks.rig.tables import Ratio

BILLS = 8000
DIRECT, NO_DELAY, DELAYED = "Direct", "Proxy, no delay", "Proxy, 2 ms"
ROUNDS_UNDER_THE_SNAPSHOT = 4


async def round_trip(bench: Bench) -> None:
    ratios = Ratio("To no delay", DELAYED, [NO_DELAY]), Ratio("To direct", DELAYED, [DIRECT])
    table = bench.table("With added round trip", *ratios)
    async with _proxy(bench, 0) as near, _proxy(bench, 0.002) as far:
        for _ in bench.repeats:
            for column, port in ((DIRECT, bench.server.port), (NO_DELAY, near), (DELAYED, far)):
                async with deployment(bench) as site:
                    site.worker_url = site.url.replace(f":{bench.server.port}/", f":{port}/")
                    table.add("Run, per second", column, await site.billing_rate([{}] * bench.scaled(BILLS)))
                    bench.table("Measured round trip, ms").add("An empty query", column, await _ping(site.worker_url))


async def old_snapshot(bench: Bench) -> None:
    """One sequence of rounds, whatever the repeats. While the snapshot is open, no dead row can be removed."""
    count = bench.scaled(BILLS)
    table = bench.table("Run beside an old snapshot", Ratio("Ratio", "Per second", ["Without it"]))
    async with deployment(bench) as site, deployment(bench) as control, database.connect(site.url) as holder:
        without = [await control.billing_rate([{}] * count) for _ in bench.repeats]

        async def measure(row: str) -> None:
            table.add(row, "Per second", await site.billing_rate([{}] * count))
            table.add(row, "Without it", *without, quietly=True)

        async with holder.transaction(isolation="repeatable_read"):
            await holder.fetch("SELECT FROM forkflow.workflows")
            for done in range(0, ROUNDS_UNDER_THE_SNAPSHOT * count, count):
                await measure(f"Held, workflows {done + 1:,} to {done + count:,}")
        await measure("Straight after its release")
        await site.sql.execute("VACUUM")
        await measure("After the next vacuum")


@asynccontextmanager
async def _proxy(bench: Bench, delay: float) -> AsyncIterator[int]:
    arguments = ("-m", proxy.__name__, str(bench.server.port), str(delay))
    async with python(*arguments, stdout=asyncio.subprocess.PIPE) as process:
        yield int(await process.stdout.readline())


async def _ping(url: str) -> float:
    async with database.connect(url) as sql:
        return 1000 * statistics.median([(await timed(sql.execute("SELECT")))[0] for _ in range(30)])
