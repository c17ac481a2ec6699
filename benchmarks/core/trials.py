"""The billing workload's timed phases. Each starts on an empty database, and checks its outcome."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import orjson

from benchmarks.engines.protocol import Engine, Enqueue, ForkFailures, Setting, first
from benchmarks.rig import checks, copying
from benchmarks.rig.checks import require
from benchmarks.rig.isolation import Trial
from benchmarks.rig.meter import Cost
from benchmarks.workload import FAILING_STEP_INDEX, Billing, Order, Step, make_orders, world

REAL_FAILURES = 100  # the rest are copies of these


async def of(billing: Billing, trial: Trial[Cost], engine: Engine, url: str, count: int) -> Cost:
    """Without this, a trial is of the plain workflow."""
    world.billing = billing
    return await trial(engine, url, count)


async def enqueue(enqueuer: Setting[Enqueue], engine: Engine, url: str, count: int) -> Cost:
    cost = Cost(count)
    async with enqueuer.open(url) as enqueue_all:
        await cost.time_call(url, partial(enqueue_all, make_orders(count)))
    await checks.statuses(engine, url, {"PENDING": count})
    return cost


async def run(worker: Setting[None], engine: Engine, url: str, count: int) -> Cost:
    """The time is that of the run alone. What the database spent includes the enqueue."""
    cost = await enqueue(first(engine.ENQUEUERS), engine, url, count)
    cost.seconds = 0
    await _drain(engine, url, worker, cost, world.billing.steps)
    await checks.statuses(engine, url, {"SUCCESS": count})
    await check_receipts(engine, url, make_orders(count), recovered=False)
    return cost


async def fork(forker: Setting[ForkFailures], engine: Engine, url: str, count: int) -> Cost:
    originals, times = _split(engine, count)
    async with first(engine.ENQUEUERS).open(url) as enqueue_all:
        await enqueue_all(make_orders(originals))
    failing = Cost(originals, is_set_up=True)
    await _drain(
        engine, url, first(engine.WORKERS), failing, world.billing.steps[: FAILING_STEP_INDEX + 1], outage=True
    )
    await engine.multiply(url, times)
    cost = Cost(originals * times)
    await checks.statuses(engine, url, {"ERROR": cost.count})

    async with forker.open(url) as fork_failures:
        await cost.time_call(url, fork_failures)
    await checks.statuses(engine, url, {"PENDING": cost.count, "ERROR": 0 if engine.FORKS_IN_PLACE else cost.count})
    return cost


async def recover(forker: Setting[ForkFailures], worker: Setting[None], engine: Engine, url: str, count: int) -> Cost:
    cost = await fork(forker, engine, url, count)
    await _drain(engine, url, worker, cost, world.billing.steps[FAILING_STEP_INDEX:])
    await checks.statuses(engine, url, {"SUCCESS": cost.count, "ERROR": 0 if engine.FORKS_IN_PLACE else cost.count})
    originals, times = _split(engine, count)
    await check_receipts(engine, url, make_orders(originals) * times, recovered=True)
    return cost


async def check_receipts(engine: Engine, url: str, orders: Sequence[Order], *, recovered: bool) -> None:
    """Every order has the right receipt, with a checkpoint for each step behind it."""

    def as_text(receipt: object) -> bytes:
        return orjson.dumps(world.billing.as_json(receipt), option=orjson.OPT_SORT_KEYS)

    expected = Counter(as_text(world.billing.expected_receipt(order, recovered=recovered)) for order in orders)
    require("missing receipts", list(expected - Counter(map(as_text, await engine.read_results(url)))), [])
    await checks.checkpoints_of_successes(engine, url, len(orders) * len(world.billing.steps))


def _split(engine: Engine, count: int) -> tuple[int, int]:
    """A copy of a ledger's row would have the wrong idempotency key, so those failures are all real."""
    return copying.split(count, count if engine.HAS_LEDGER and world.billing.has_effect else REAL_FAILURES)


async def _drain(
    engine: Engine, url: str, worker: Setting[None], cost: Cost, steps: Sequence[Step], *, outage: bool = False
) -> None:
    """Exactly these steps must run, once for each workflow."""
    world.reset(workflows=cost.count, last_step=steps[-1].__name__, outage=outage)
    await cost.time_worker(url, engine, worker.open(url))
    require("step calls", dict(world.calls), {step.__name__: cost.count for step in steps})
