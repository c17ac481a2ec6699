"""The timed phases. A scenario starts on an empty database and returns the seconds each phase took."""

import asyncio
import time
from collections.abc import Sequence
from enum import StrEnum

from benchmarks import checks, database
from benchmarks.engines.protocol import Engine, Enqueue, ForkFailures, Setting
from benchmarks.workload import FAILING_STEP_INDEX, STEPS, Order, world

LAST_COMMIT_POLL_SECONDS = 0.002


class Phase(StrEnum):
    ENQUEUE = "enqueue"
    RUN = "run"
    FORK = "fork"
    RECOVER = "recover"


Seconds = dict[Phase, float]


async def enqueue(engine: Engine, url: str, orders: Sequence[Order], enqueuer: Setting[Enqueue]) -> Seconds:
    async with enqueuer.open(url) as enqueue_all:
        started = time.perf_counter()
        await enqueue_all(orders)
        seconds = time.perf_counter() - started
    await checks.statuses(engine, url, {"PENDING": len(orders)})
    return {Phase.ENQUEUE: seconds}


async def run(engine: Engine, url: str, orders: Sequence[Order], worker: Setting[None]) -> Seconds:
    await _fill_queue(engine, url, orders)
    seconds = await _drain(engine, url, worker, len(orders))
    checks.each_ran_once(STEPS, len(orders))
    await checks.statuses(engine, url, {"SUCCESS": len(orders)})
    await checks.receipts(engine, url, orders, recovered=False)
    return {Phase.RUN: seconds}


async def recover(
    engine: Engine, url: str, orders: Sequence[Order], forker: Setting[ForkFailures], worker: Setting[None]
) -> Seconds:
    count = len(orders)
    await _fill_queue(engine, url, orders)
    await _drain(engine, url, worker, count, outage=True)
    checks.each_ran_once(STEPS[: FAILING_STEP_INDEX + 1], count)
    await checks.statuses(engine, url, {"ERROR": count})

    async with forker.open(url) as fork_failures:
        started = time.perf_counter()
        await fork_failures()
        fork_seconds = time.perf_counter() - started
    sources_kept = 0 if engine.FORKS_IN_PLACE else count
    await checks.statuses(engine, url, {"PENDING": count, "ERROR": sources_kept})

    run_seconds = await _drain(engine, url, worker, count)
    checks.each_ran_once(STEPS[FAILING_STEP_INDEX:], count)
    await checks.statuses(engine, url, {"SUCCESS": count, "ERROR": sources_kept})
    await checks.receipts(engine, url, orders, recovered=True)
    return {Phase.FORK: fork_seconds, Phase.RECOVER: fork_seconds + run_seconds}


async def _fill_queue(engine: Engine, url: str, orders: Sequence[Order]) -> None:
    await enqueue(engine, url, orders, next(iter(engine.ENQUEUERS.values())))


async def _drain(engine: Engine, url: str, worker: Setting[None], count: int, outage: bool = False) -> float:
    """Seconds from the worker being up to the commit of its last outcome."""
    world.reset(workflows=count, outage=outage)
    async with database.connect(url) as observer, worker.open(url):
        # Work that a worker does while it is still starting is on the clock too.
        started = min(time.perf_counter(), world.first_call_at)
        # Polling any earlier would take processor time from the engine.
        await world.all_reached_last_step.wait()
        while await observer.fetchval(engine.ANY_UNFINISHED_SQL):
            await asyncio.sleep(LAST_COMMIT_POLL_SECONDS)
        return time.perf_counter() - started
