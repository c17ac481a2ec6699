"""A large recovery, and large tables."""

import psutil

from benchmarks.rig import app, copying
from benchmarks.rig.bench import Bench
from benchmarks.rig.checks import require
from benchmarks.rig.deployment import FAILED, Deployment, deployment, peak_megabytes
from benchmarks.rig.meter import top_statements
from benchmarks.rig.tables import Ratio

STEPS_AFTER_THE_CUT = 2
TRIAL_WORKFLOWS = 6000
EMPTY, STALE, FRESH = "Empty", "Full, stale statistics", "Full, fresh statistics"

_SECONDS_OF_THE_RECOVERY = """
    SELECT date_part('epoch', max(finished_at) - (SELECT min(created_at) FROM forkflow.fork_request))
    FROM forkflow.run WHERE key > $1
"""
_TABLES = "SELECT oid::regclass::text FROM pg_class WHERE relnamespace = 'forkflow'::regnamespace AND relkind = 'r'"


async def million(bench: Bench) -> None:
    """Runs once, whatever the repeats."""
    counts = [bench.scaled(100_000), bench.scaled(1_000_000)]
    small, large = (f"{count:,} workflows" for count in counts)
    table = bench.table("One recovery", Ratio("Ratio", large, [small]))
    for column, wanted in zip((small, large), counts, strict=True):
        async with deployment(bench) as site:
            count = await site.fill_with_failures(wanted)
            before = await site.newest_key()
            async with top_statements(site.sql), site.worker() as worker, site.operator() as operator:
                peaks = await peak_megabytes(psutil.Process(operator.pid), worker)
                require("the client's exit code", await operator.wait(), 0)
            await site.seconds_since(before, count=count, steps_each=STEPS_AFTER_THE_CUT)
            seconds = await site.sql.fetchval(_SECONDS_OF_THE_RECOVERY, before)
        table.add("Seconds", column, seconds)
        table.add("Per second", column, count / seconds)
        for process, peak in zip(("client", "worker"), peaks, strict=True):
            table.add(f"The {process}'s peak memory, MB", column, peak)


async def full_tables(bench: Bench) -> None:
    originals, times = copying.split(bench.scaled(5_000_000), bench.scaled(5000))
    shares = Ratio("Stale to empty", STALE, [EMPTY]), Ratio("Fresh to empty", FRESH, [EMPTY])
    table = bench.table(f"Per second, beside {originals * times:,} finished workflows", *shares)

    async def measure(site: Deployment, column: str) -> None:
        count = bench.scaled(TRIAL_WORKFLOWS)
        table.add("Run", column, await site.billing_rate([{}] * count))
        await site.fail(count)
        before = await site.newest_key()
        seconds = await site.fork(FAILED, count)
        seconds += await site.run_since(before, count=count, steps_each=STEPS_AFTER_THE_CUT)
        table.add("Recover", column, count / seconds)

    async def measure_empty() -> None:
        async with deployment(bench) as empty:
            await measure(empty, EMPTY)

    await measure_empty()
    async with deployment(bench) as full:
        await full.billing_rate([{}] * originals)
        # Autovacuum would refresh the statistics, and then read every new page during the trials.
        for (name,) in await full.sql.fetch(_TABLES):
            await full.sql.execute(f"ANALYZE {name}; ALTER TABLE {name} SET (autovacuum_enabled = false)")
        await full.multiply(times)
        require("finished workflows", await full.client.count(), originals * times)
        last = await full.sql.fetchval("SELECT id FROM forkflow.run ORDER BY key DESC LIMIT 1")
        require("the last copy's steps", len(await full.client.steps(last)), len(app.steps))
        for _ in bench.repeats:
            await measure(full, STALE)
        for _ in bench.repeats[1:]:
            await measure_empty()
        await full.sql.execute("ANALYZE")
        for _ in bench.repeats:
            await measure(full, FRESH)
