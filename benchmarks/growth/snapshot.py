"""Claims while a snapshot stays open through half a million workflows."""

from benchmarks.rig import app, database
from benchmarks.rig.bench import Bench
from benchmarks.rig.deployment import Deployment, deployment
from benchmarks.rig.tables import Ratio

WORKFLOWS, ROUNDS, LONE_STARTS = 500_000, 10, 100
USUAL, HELD = "Usual", "Snapshot open"

_WAIT_FOR_A_CLAIM = """
    SELECT 1000 * percentile_cont($2::float8) WITHIN GROUP (ORDER BY date_part('epoch', started_at - created_at))
    FROM forkflow.run WHERE key > $1
"""


async def long_snapshot(bench: Bench) -> None:
    """One sequence of rounds, whatever the repeats. Each is measured beside a database that has no old snapshot."""
    count = bench.scaled(WORKFLOWS // ROUNDS)
    rates = bench.table("Run beside a long snapshot, per second", Ratio("Ratio", HELD, [USUAL]))
    async with (
        deployment(bench) as site,
        deployment(bench) as control,
        database.connect(site.url) as holder,
        holder.transaction(isolation="repeatable_read"),
    ):
        await holder.fetch("SELECT FROM forkflow.workflows")
        for number in range(1, ROUNDS + 1):
            rate = await site.billing_rate([{}] * count)
            if number in (ROUNDS // 2, ROUNDS):
                row = f"After {number * count:,}"
                rates.add(row, HELD, rate)
                rates.add(row, USUAL, await control.billing_rate([{}] * count))
                for column, each in ((USUAL, control), (HELD, site)):
                    await _time_claims(bench, each, row, column)


async def _time_claims(bench: Bench, site: Deployment, row: str, column: str) -> None:
    """From the start of a workflow to its claim by an idle worker, by the database's clock."""
    table = bench.table("Milliseconds until a claim", Ratio("Ratio", HELD, [USUAL]))
    async with site.worker():
        for kind, options in (("plain", {}), ("with a priority", {"priority": 1}), ("with a key", {"key": "k"})):
            await (await site.client.start(app.child(0), **options)).result()
            before = await site.newest_key()
            for number in range(bench.scaled(LONE_STARTS)):
                await (await site.client.start(app.child(number), **options)).result()
            for name, share in (("median", 0.5), ("p95", 0.95)):
                table.add(f"{row}, {kind}, {name}", column, await site.sql.fetchval(_WAIT_FOR_A_CLAIM, before, share))
