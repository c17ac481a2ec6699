"""Upgrading sleeping workflows, against recovering as many failed ones."""

from benchmarks.rig import app, copying
from benchmarks.rig.bench import Bench
from benchmarks.rig.checks import require
from benchmarks.rig.deployment import FAILED, Deployment, deployment, megabytes
from benchmarks.rig.tables import Ratio
from forkflow import Filter, Progress


async def upgrade(bench: Bench) -> None:
    originals, times = copying.split(bench.scaled(100_000), 2000)
    count = originals * times
    table, row = bench.table("With one worker", Ratio("Ratio", "Upgrade", ["Recover"])), f"Seconds for {count:,}"
    async with deployment(bench) as site:
        await site.client.start_many(app.subscriber() for _ in range(originals))
        async with site.worker():
            await site.drained()
        await site.multiply(times)
        for number in bench.repeats:
            async with site.worker(version := f"v{number}") as worker:
                seconds, result = await site.timed(site.client.upgrade(Filter(status="WAITING"), version))
                bench.table("The worker afterwards").add("Upgrade", "Memory, MB", megabytes(worker))
            require("upgraded", (result.upgraded, result.problems), (count, []))
            require("still asleep", await site.client.count(Filter(status="WAITING", version=version)), count)
            table.add(row, "Upgrade", seconds)
    for _ in bench.repeats:
        async with deployment(bench) as site:
            await site.fill_with_failures(count)
            async with site.worker():
                seconds, progress = await site.timed(_recover(site))
            require("recovered", progress.succeeded, count)
            table.add(row, "Recover", seconds)


async def _recover(site: Deployment) -> Progress:
    return await (await site.client.fork_many(FAILED)).finished()
