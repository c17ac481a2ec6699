"""What a web server sees: the time from start to result, and single calls from many tasks."""

import asyncio
import random
from collections import defaultdict
from functools import partial

from benchmarks import workload
from benchmarks.core import trials
from benchmarks.engines.protocol import Engine, Setting, StartAndAwait
from benchmarks.rig.bench import Bench, by_name
from benchmarks.rig.checks import require
from benchmarks.rig.contest import SUBJECT, TO_BETTER_PEER, Entry, contest, entries
from benchmarks.rig.database import CALLERS
from benchmarks.rig.meter import Cost, median_and_p99, timed
from benchmarks.rig.tables import Ratio

WARM_UPS = 10
LONGEST_PAUSE_SECONDS = 0.02  # a pause of random length keeps requests out of step with any polling


async def idle(bench: Bench) -> None:
    field = [
        Entry(column, engine, f"as {column}", bench.scaled(setting.workflows), partial(_one_at_a_time, setting))
        for engine in bench.engines()
        for column, setting in engine.ROUND_TRIPS.items()
    ]
    latencies = defaultdict(list)
    async for column, cost in contest(bench, "Start to result", field):
        latencies[column] += cost.latencies
    table = bench.table("Start to result when idle, ms", Ratio("Share of DBOS's queued time", SUBJECT, ["DBOS"]))
    for column, seconds in latencies.items():
        for row, figure in median_and_p99(seconds).items():
            table.add(row, column, figure)


async def single_starts(bench: Bench) -> None:
    field = [entries(bench, engine, engine.SINGLE_ENQUEUERS, trials.enqueue, most=2) for engine in bench.engines()]
    await _single_calls(bench, "Start", field)


async def single_forks(bench: Bench) -> None:
    field = [entries(bench, engine, engine.SINGLE_FORKERS, trials.fork, most=2) for engine in bench.engines()]
    await _single_calls(bench, "Fork", field)


async def _single_calls(bench: Bench, row: str, field: list[list[Entry]]) -> None:
    table = bench.table(f"Single calls from {CALLERS} tasks, per second", TO_BETTER_PEER)
    async for column, cost in contest(bench, row, [entry for each in field for entry in each]):
        table.add(row, column, cost.rate)


async def _one_at_a_time(round_trip: Setting[StartAndAwait], engine: Engine, url: str, count: int) -> Cost:
    orders, cost, latencies = workload.make_orders(WARM_UPS + count), Cost(count), []
    async with cost.metering(url), round_trip.open(url) as start_and_await:
        began = asyncio.get_running_loop().time()
        for order in orders:
            await asyncio.sleep(random.uniform(0, LONGEST_PAUSE_SECONDS))
            seconds, receipt = await timed(start_and_await(order))
            require("the receipt", receipt, workload.expected_receipt(order, recovered=False))
            latencies.append(seconds)
        cost.seconds, cost.latencies = asyncio.get_running_loop().time() - began, latencies[WARM_UPS:]
    await trials.check_receipts(engine, url, orders, recovered=False)
    return cost


SCENARIOS = by_name(idle, single_starts, single_forks)
