"""The plain billing workflow that every engine runs: four steps, no I/O, and an outage that breaks the third."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

Document = dict[str, Any]
Step = Callable[..., Awaitable[Any]]

PERIOD = "2026-12"
UNITS = 120
CENTS_PER_UNIT = 5


class Order(NamedTuple):
    workflow_id: str
    customer: str
    period: str


class Billing(NamedTuple):
    """A workflow of four steps, each of which takes the result of the one before."""

    name: str
    steps: Sequence[Step]
    expected_receipt: Callable[..., Any]
    as_json: Callable[[Any], Document]  # of a receipt, as any engine gives it back
    has_effect: bool = False


class PaymentsDown(Exception):
    pass


class World:
    """What the steps can see and touch: the outage switch, and a tally of their calls."""

    billing: Billing  # the workflow that this process's trial is about

    def __init__(self) -> None:
        self.outage = False
        self.calls: Counter[str] = Counter()
        self._last_step = ""

    def reset(self, *, workflows: int, last_step: str, outage: bool = False) -> None:
        self.outage, self.calls = outage, Counter()
        self.first_call_at = float("inf")
        self.all_reached_last_step = asyncio.Event()
        self._workflows, self._last_step, self._loop = workflows, last_step, asyncio.get_running_loop()

    def record(self, step: str) -> None:
        if not self.calls:
            self.first_call_at = time.perf_counter()
        self.calls[step] += 1
        if step == self._last_step and self.calls[step] == self._workflows:
            self._loop.call_soon_threadsafe(self.all_reached_last_step.set)


world = World()


# The first two steps stamp their results, so a stored receipt shows whether a fork reused or reran them.
async def look_up_usage(customer: str, period: str) -> Document:
    world.record("look_up_usage")
    return {"customer": customer, "period": period, "units": UNITS, "metered_in_outage": world.outage}


async def generate_invoice(usage: Document) -> Document:
    world.record("generate_invoice")
    return {**usage, "cents": usage["units"] * CENTS_PER_UNIT, "invoiced_in_outage": world.outage}


async def charge(invoice: Document) -> Document:
    world.record("charge")
    if world.outage:
        raise PaymentsDown("the payment provider is down")
    return {**invoice, "paid": True}


async def send_receipt(payment: Document) -> Document:
    world.record("send_receipt")
    return {**payment, "sent": True}


STEPS: Sequence[Step] = (look_up_usage, generate_invoice, charge, send_receipt)
FAILING_STEP_INDEX = STEPS.index(charge)


async def bill(durable_steps: Sequence[Step], customer: str, period: str) -> Any:
    """A billing workflow's body, given its steps as one engine wraps them."""
    meter, invoice, pay, notify = durable_steps
    return await notify(await pay(await invoice(await meter(customer, period))))


def make_orders(count: int) -> list[Order]:
    return [Order(f"bill-c{number}-{PERIOD}", f"c{number}", PERIOD) for number in range(count)]


def expected_receipt(order: Order, *, recovered: bool) -> Document:
    return {
        "customer": order.customer,
        "period": order.period,
        "units": UNITS,
        "cents": UNITS * CENTS_PER_UNIT,
        "metered_in_outage": recovered,
        "invoiced_in_outage": recovered,
        "paid": True,
        "sent": True,
    }


PLAIN = world.billing = Billing("bill", STEPS, expected_receipt, dict)
