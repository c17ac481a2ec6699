"""Triage, plans, live traffic beside a recovery, and forks of other shapes."""

import asyncio
import statistics
import sys
from collections.abc import AsyncIterator, Callable
from typing import Any

from benchmarks.checks import require
from benchmarks.features import app
from benchmarks.features.rig import Rig, rig, timed
from benchmarks.server import Server
from forkflow import Filter

FAILED = Filter(workflow="failing", status="ERROR")
REPEATS = 3
LIVE_PER_SECOND = 50
RECOVER = """
import asyncio, sys, forkflow
async def main():
    async with forkflow.connect(sys.argv[1]) as client:
        await (await client.fork_many(forkflow.Filter(workflow="failing", status="ERROR"))).finished()
asyncio.run(main())
"""


async def triage(server: Server) -> AsyncIterator[str]:
    async with rig(server) as r:
        await _fail(r, 10_000, copies=100)
        runs = [await timed(r.client.failures()) for _ in range(REPEATS)]
        require("failures", sum(group.count for group in runs[0][1]), 1_000_000)
        yield f"triage of a million failures into {len(runs[0][1])} groups: {_spread([seconds for seconds, _ in runs])}"
        async with r.worker():
            seconds, plan = await timed(r.client.plan_fork(Filter(id_prefix="0")))
        require("planned", (plan.forked, plan.replay_checked, plan.problems), (100_000, True, []))
        yield f"a plan for a tenth of them, replaying {plan.replayed}: {seconds:.2f} s"
        forks = [await _fork(r, Filter(id_prefix=str(tenth)), 100_000) for tenth in range(REPEATS)]
        yield f"forking a tenth of them: {_spread(forks)}"


async def live_traffic(server: Server) -> AsyncIterator[str]:
    async with rig(server) as r:
        await _fail(r, 10_000, copies=10)
        async with r.worker():
            quiet = asyncio.create_task(asyncio.sleep(30))
            yield f"without a recovery: {await _latencies(r, quiet.done)}"
            operator = await asyncio.create_subprocess_exec(sys.executable, "-c", RECOVER, r.url)
            seconds, latencies = await timed(_latencies(r, lambda: operator.returncode is not None))
        require("recovered", await r.client.count(Filter(workflow="failing", status="SUCCESS")), 100_000)
        yield f"during a recovery of 100,000, which took {seconds:.0f} s: {latencies}"


async def fork_shapes(server: Server) -> AsyncIterator[str]:
    shapes: dict[str, tuple[int, dict[str, Any]]] = {
        "2 steps": (10_000, {}),
        "50 steps": (2000, {"steps": 50}),
        "2 steps of 100 KB": (1000, {"size": 100_000}),
        "3 racing branches of 2 steps": (30_000, {"branches": 3}),
    }
    plain = None
    for name, (count, arguments) in shapes.items():
        async with rig(server) as r:
            await _fail(r, count, copies=30_000 // count, **arguments)
            thirds = [Filter(workflow="failing", status="ERROR", queue=f"q{third}") for third in range(REPEATS)]
            rate = 10_000 / statistics.median([await _fork(r, third, 10_000) for third in thirds])
        plain = plain or rate
        yield f"{name}: {rate:,.0f} forks a second, {plain / rate:.1f} times the plain case's time"


async def _fail(r: Rig, count: int, *, copies: int, **arguments: Any) -> None:
    """Really fail `count` workflows, then copy their rows. Ids start with a digit and queues are three, evenly."""
    await r.client.start_many(app.failing(number, **arguments) for number in range(count))
    async with r.worker():
        await r.drained()
    require("failures", await r.client.count(FAILED), count)
    for table, key in (("run", "key"), ("checkpoint", "run")):
        columns = [row["column_name"] for row in await r.sql.fetch(_COLUMNS, table)]
        values = {key: f"{key} + copy * {count}", "id": "id || '-' || copy"}
        await r.sql.execute(f"""
            INSERT INTO forkflow.{table} SELECT {", ".join(values.get(name, f'"{name}"') for name in columns)}
            FROM generate_series(1, {copies - 1}) AS copy, LATERAL (SELECT * FROM forkflow.{table} OFFSET 0) AS original
        """)
    await r.sql.execute(f"""
        SELECT setval('forkflow.run_key', {count * copies});
        UPDATE forkflow.run SET id = key % 10 || id, queue = 'q' || key % {REPEATS}
    """)
    await r.sql.execute("VACUUM FULL forkflow.run")  # only to undo that update
    await r.sql.execute("CHECKPOINT")


_COLUMNS = """
    SELECT column_name FROM information_schema.columns
    WHERE table_schema = 'forkflow' AND table_name = $1 ORDER BY ordinal_position
"""


async def _fork(r: Rig, filter: Filter, expected: int) -> float:
    async def fork() -> int:
        return (await (await r.client.fork_many(filter)).enqueued()).forked

    seconds, forked = await timed(fork())
    require("forks", forked, expected)
    return seconds


async def _latencies(r: Rig, is_over: Callable[[], bool]) -> str:
    async def request() -> float:
        async def bill() -> None:
            await (await r.client.start(app.bill("live"))).result()

        return 1000 * (await timed(bill()))[0]

    requests = []
    while not is_over():  # on a fixed beat, so that a slow answer doesn't thin out the load
        requests.append(asyncio.create_task(request()))
        await asyncio.sleep(1 / LIVE_PER_SECOND)
    percentiles = statistics.quantiles(await asyncio.gather(*requests), n=100)
    return f"median {percentiles[49]:.1f} ms, p99 {percentiles[98]:.1f} ms, over {len(requests):,} workflows"


def _spread(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})"
