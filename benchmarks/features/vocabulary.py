"""Sleep, children, messages and limited queues."""

import asyncio

import psutil

from benchmarks.rig import app
from benchmarks.rig.bench import Bench
from benchmarks.rig.checks import require
from benchmarks.rig.deployment import deployment, megabytes
from benchmarks.rig.tables import Ratio
from forkflow import Filter, Handle

BILLS = 8000
KEYS = 10_000
WATCH_SECONDS = 3
LENGTHS = (1000, 10_000)


async def sleepers(bench: Bench) -> None:
    async def watch(worker: psutil.Process, row: str) -> None:
        worker.cpu_percent()
        await asyncio.sleep(WATCH_SECONDS * min(bench.options.scale, 1))
        for column, figure in (("Memory, MB", megabytes(worker)), ("Percent of a core", worker.cpu_percent())):
            bench.table("One worker, at rest").add(row, column, figure)

    async with deployment(bench) as site:
        async with site.worker() as worker:
            await watch(worker, "New")
            for total in (bench.scaled(10_000), bench.scaled(100_000)):
                await site.client.start_many(app.sleeper() for _ in range(total - await site.client.count()))
                await site.drained()
                require("sleepers", await site.client.count(Filter(status="WAITING")), total)
                await watch(worker, f"Having put {total:,} to sleep")
        await site.multiply(10)
        beside, bills = f"Beside {10 * total:,} sleepers", [{}] * bench.scaled(BILLS)
        table = bench.table("Per second, beside sleepers", Ratio("Ratio", beside, ["Alone"]))
        for _ in bench.repeats:
            async with deployment(bench) as empty:
                table.add("Run", "Alone", await empty.billing_rate(bills))
            table.add("Run", beside, await site.billing_rate(bills))


async def many_children(bench: Bench) -> None:
    for row, parent in (("Children, all at once", app.fan_out), ("Children, one by one", app.one_by_one)):
        for count in map(bench.scaled, LENGTHS):
            async with deployment(bench) as site, site.worker():
                seconds, total = await site.timed((await site.client.start(parent(count))).result())
            require("the children's sum", total, sum(range(count)))
            _add_time_each(bench, row, count, seconds)


async def many_messages(bench: Bench) -> None:
    async def converse(reader: Handle[int], count: int) -> int:
        for number in range(count):
            await reader.send("numbers", number)
        return await reader.result()

    for count in map(bench.scaled, LENGTHS):
        async with deployment(bench) as site, site.worker():
            seconds, total = await site.timed(converse(await site.client.start(app.reader(count)), count))
        require("the messages' sum", total, sum(range(count)))
        _add_time_each(bench, "Messages, sent one by one", count, seconds)


async def queues(bench: Bench) -> None:
    count = bench.scaled(2 * KEYS)
    cases = {
        "No limit": [{}] * count,
        "A global limit": [{"queue": "limited"}] * count,
        f"A limit for each of {count // 2:,} keys": [
            {"queue": "keyed", "key": f"k{n % (count // 2)}"} for n in range(count)
        ],
    }
    unlimited, limited, keyed = cases
    ratios = Ratio("Global to none", limited, [unlimited]), Ratio("Keyed to none", keyed, [unlimited])
    for _ in bench.repeats:
        for column, options in cases.items():
            async with deployment(bench) as site:
                bench.table("Per second, by queue", *ratios).add("Run", column, await site.billing_rate(options))


def _add_time_each(bench: Bench, row: str, count: int, seconds: float) -> None:
    few, many = (f"Of {bench.scaled(length):,}" for length in LENGTHS)
    table = bench.table("Milliseconds each, in one workflow", Ratio("Ratio", many, [few]))
    table.add(row, f"Of {count:,}", 1000 * seconds / count)
