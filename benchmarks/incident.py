"""An incident from end to end: real bills fail, and are triaged, planned and forked onto fixed code."""

import asyncio
import json
from asyncio.subprocess import PIPE
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from itertools import count as numbers_from
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import psutil

from benchmarks import real_billing
from benchmarks.rig import app
from benchmarks.rig.bench import Bench, by_name
from benchmarks.rig.checks import require
from benchmarks.rig.deployment import Deployment, deployment, peak_megabytes, python
from benchmarks.rig.meter import median_and_p99, timed, top_statements
from benchmarks.rig.tables import Ratio
from benchmarks.workload import PERIOD

LIVE_PER_SECOND = 50
QUIET_SECONDS = 10
FIXED = "fixed"
ALONE, BESIDE = "Alone", "Beside live traffic"

_OPERATOR = f"""
import asyncio, json, sys, time, forkflow
async def main():
    async with forkflow.connect(sys.argv[1]) as client:
        times = [time.perf_counter()]
        (group,) = await client.failures()
        times.append(time.perf_counter())
        plan = await client.plan_fork(group.filter, version={FIXED!r})
        times.append(time.perf_counter())
        progress = await (await plan.apply()).finished()
        times.append(time.perf_counter())
        print(json.dumps([progress.succeeded, *(later - earlier for earlier, later in zip(times, times[1:]))]))
asyncio.run(main())
"""


class Recovery(NamedTuple):
    seconds: dict[str, float]  # by stage
    megabytes: dict[str, float]
    latencies: dict[str, list[float]]


async def live_traffic(bench: Bench) -> None:
    count = bench.scaled(40_000)
    rates = bench.table("Real bills recovered, per second", Ratio("Ratio", BESIDE, [ALONE]))
    for _ in bench.repeats:
        for column in (ALONE, BESIDE):
            recovery = await _play(bench, count, is_beside_live=column == BESIDE)
            rates.add(f"{count:,}", column, count / recovery.seconds["Fork and finish"])
            _add_latencies(bench, count, recovery)


async def whole(bench: Bench) -> None:
    """Runs once, whatever the repeats."""
    count = bench.scaled(1_000_000)
    recovery = await _play(bench, count, is_beside_live=True)
    for stage, seconds in recovery.seconds.items():
        bench.table(f"An incident of {count:,} real bills").add(stage, "Seconds", seconds)
    for process, peak in recovery.megabytes.items():
        bench.table("Peak memory in that incident").add(process, "MB", peak)
    _add_latencies(bench, count, recovery)


async def _play(bench: Bench, count: int, *, is_beside_live: bool) -> Recovery:
    customers, latencies = numbers_from(count), {}
    async with _after_the_outage(bench, count) as (site, worker, provider):
        if is_beside_live:
            quiet = asyncio.create_task(asyncio.sleep(QUIET_SECONDS * min(bench.options.scale, 1)))
            latencies["Before"] = await _serve(site, customers, quiet.done)
        async with top_statements(site.sql), python("-c", _OPERATOR, site.url, stdout=PIPE) as operator:
            peaks = asyncio.create_task(peak_megabytes(psutil.Process(operator.pid), worker))
            if is_beside_live:
                latencies["During"] = await _serve(site, customers, peaks.done)
            output, _ = await operator.communicate()
        require("the operator's exit code", operator.returncode, 0)
        succeeded, *seconds = json.loads(output)
        require("bills recovered", succeeded, count)
        _audit(provider, next(customers))
    stages = dict(zip(("Triage", "Plan", "Fork and finish"), seconds, strict=True))
    return Recovery(stages, dict(zip(("The operator's client", "The worker"), await peaks, strict=True)), latencies)


@asynccontextmanager
async def _after_the_outage(bench: Bench, count: int) -> AsyncIterator[tuple[Deployment, psutil.Process, Path]]:
    with NamedTemporaryFile() as provider:
        variables = {app.PROVIDER_VARIABLE: provider.name}
        async with deployment(bench) as site:
            for first in range(0, count, 50_000):
                await site.client.start_many(app.real_bill(f"c{n}") for n in range(first, min(first + 50_000, count)))
            async with site.worker(app.BROKEN, **variables):
                await site.drained()
            async with site.worker(FIXED, **variables) as worker:
                yield site, worker, Path(provider.name)


async def _serve(site: Deployment, customers: Iterator[int], is_over: Callable[[], bool]) -> list[float]:
    """The times from start to result of live bills."""

    async def bill(number: int) -> None:
        await (await site.client.start(app.real_bill(f"c{number}"))).result()

    requests = []
    while len(requests) < 2 or not is_over():  # on a fixed beat, so that a slow answer doesn't thin out the load
        requests.append(asyncio.create_task(timed(bill(next(customers)))))
        await asyncio.sleep(1 / LIVE_PER_SECOND)
    return [seconds for seconds, _ in await asyncio.gather(*requests)]


def _audit(provider: Path, customers: int) -> None:
    """By the provider's record, each customer has paid once, and the right amount."""
    invoices = (real_billing.new_invoice(f"c{number}", PERIOD, 0) for number in range(customers))
    owed = Counter(f"{invoice.customer} {real_billing.total_of(invoice)}" for invoice in invoices)
    paid = Counter(provider.read_text().splitlines())
    require("payments too many", list(paid - owed), [])
    require("payments missing", list(owed - paid), [])


def _add_latencies(bench: Bench, count: int, recovery: Recovery) -> None:
    table = bench.table(f"Start to result at {LIVE_PER_SECOND} a second, around a recovery of {count:,}, ms")
    for row, seconds in recovery.latencies.items():
        for column, figure in median_and_p99(seconds).items():
            table.add(row, column, figure)


SCENARIOS = by_name(live_traffic, whole)
