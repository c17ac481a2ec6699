"""The ledger of a large tree, doubt that `verify` settles, and encryption."""

from benchmarks.rig import app
from benchmarks.rig.bench import Bench
from benchmarks.rig.checks import require
from benchmarks.rig.deployment import deployment
from benchmarks.rig.tables import Ratio
from forkflow import new_key

WORKFLOWS = 8000


async def large_ledger(bench: Bench) -> None:
    columns = {count: f"{count:,} effects" for count in map(bench.scaled, (1000, 10_000))}
    table = bench.table("Microseconds for each effect in one tree")
    for _ in bench.repeats:
        for count, column in columns.items():
            async with deployment(bench) as site, site.worker():
                first = await site.client.start(app.collect_all(count))
                ran, total = await site.timed(first.result())
                listed, effects = await site.timed(site.client.effects(first.id))
                forked, fork = await site.timed(site.client.fork(first.id, 0))
                reused, again = await site.timed(fork.result())
                require("the sums", (total, again), (sum(range(count)),) * 2)
                require("effects", (len(effects), len(await site.client.effects(fork.id))), (count, count))
            for row, seconds in (("Run", ran), ("List", listed), ("Fork from 0, to its end", forked + reused)):
                table.add(row, column, 1e6 * seconds / count)


async def verify(bench: Bench) -> None:
    count = bench.scaled(WORKFLOWS)
    table = bench.table("Workflows of one effect, per second", Ratio("Ratio", "Verified", ["Succeeds"]))
    for _ in bench.repeats:
        for column, times_out in (("Succeeds", False), ("Verified", True)):
            async with deployment(bench) as site:
                await site.client.start_many(app.collect_all(1, times_out) for _ in range(count))
                # A marker and a result, and between them the doubt.
                seconds = await site.run_since(0, count=count, steps_each=2 + times_out)
            table.add("Run", column, count / seconds)


async def encryption(bench: Bench) -> None:
    bills = [{}] * bench.scaled(WORKFLOWS)
    cases = {"Plain": {}, "All encrypted": {"FORKFLOW_KEYS": new_key(), "FORKFLOW_ENCRYPT": "all"}}
    table = bench.table("Per second, with encryption", Ratio("Ratio", "All encrypted", ["Plain"]))
    for _ in bench.repeats:
        for column, variables in cases.items():
            async with deployment(bench) as site:
                table.add("Run", column, await site.billing_rate(bills, **variables))
                readable = await site.sql.fetchval("SELECT count(*) FROM forkflow.run WHERE result LIKE '%cents%'")
            require("results in plain text", readable, 0 if variables else len(bills))
