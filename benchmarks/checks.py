"""Proof that an engine did the work it was timed on."""

from collections import Counter
from collections.abc import Mapping, Sequence

from benchmarks import database, workload
from benchmarks.engines.protocol import Engine
from benchmarks.workload import Order, Step


class CheckFailed(Exception):
    pass


def require(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise CheckFailed(f"{what}: expected {expected}, found {found}")


def each_ran_once(steps: Sequence[Step], workflows: int) -> None:
    """These steps ran once per workflow under the last worker, and no others ran."""
    require("step calls", dict(workload.world.calls), {step.__name__: workflows for step in steps})


async def statuses(engine: Engine, url: str, expected: Mapping[str, int]) -> None:
    found = Counter(stored.status for stored in await engine.read_workflows(url))
    require("workflows by status", found, Counter(expected))


async def receipts(engine: Engine, url: str, orders: Sequence[Order], *, recovered: bool) -> None:
    """Every order has the right receipt, with a checkpoint for each step behind it."""
    results = [stored.result for stored in await engine.read_workflows(url) if stored.result]
    by_customer = {result["customer"]: result for result in results}
    for order in orders:
        expected = workload.expected_receipt(order, recovered=recovered)
        require(f"receipt of {order.customer}", by_customer.get(order.customer), expected)
    [(checkpoints,)] = await database.fetch(url, engine.COUNT_CHECKPOINTS_OF_SUCCESSES_SQL)
    require("checkpoints", checkpoints, len(orders) * len(workload.STEPS))
