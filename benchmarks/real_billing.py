"""The billing workflow as teams write it: its steps pass pydantic models, and its payment is an effect."""

from datetime import date
from decimal import Decimal
from uuid import UUID

from pydantic import BaseModel

from benchmarks.workload import Billing, Document, Order, PaymentsDown, world

PRICES = {"storage": Decimal("0.023"), "compute": Decimal("1.15"), "support": Decimal("49.00")}


class Line(BaseModel):
    item: str
    units: int
    price: Decimal


class Invoice(BaseModel):
    id: UUID
    customer: str
    period: date
    lines: list[Line]
    total: Decimal = Decimal(0)
    stage: str = "metered"
    steps_in_outage: int = 0  # shows whether a fork reused the first two steps or reran them


def new_invoice(customer: str, period: str, steps_in_outage: int) -> Invoice:
    number = int(customer.removeprefix("c"))
    return Invoice(
        id=UUID(int=number),
        customer=customer,
        period=date.fromisoformat(f"{period}-01"),
        lines=[Line(item=item, units=number % 1000 + 1, price=price) for item, price in PRICES.items()],
        steps_in_outage=steps_in_outage,
    )


def total_of(invoice: Invoice) -> Decimal:
    return sum((line.units * line.price for line in invoice.lines), Decimal(0))


async def meter_usage(customer: str, period: str) -> Invoice:
    world.record("meter_usage")
    return new_invoice(customer, period, int(world.outage))


async def price_invoice(invoice: Invoice) -> Invoice:
    world.record("price_invoice")
    in_outage = invoice.steps_in_outage + world.outage
    return invoice.model_copy(update={"total": total_of(invoice), "stage": "priced", "steps_in_outage": in_outage})


async def take_payment(invoice: Invoice) -> Invoice:
    world.record("take_payment")
    if world.outage:
        raise PaymentsDown("the payment provider is down")
    return invoice.model_copy(update={"stage": "paid"})


async def send_invoice(invoice: Invoice) -> Invoice:
    world.record("send_invoice")
    return invoice.model_copy(update={"stage": "sent"})


def expected_receipt(order: Order, *, recovered: bool) -> Invoice:
    invoice = new_invoice(order.customer, order.period, 2 * recovered)
    return invoice.model_copy(update={"total": total_of(invoice), "stage": "sent"})


def as_json(receipt: object) -> Document:
    return Invoice.model_validate(receipt).model_dump(mode="json")


REAL = Billing("real_bill", (meter_usage, price_invoice, take_payment, send_invoice), expected_receipt, as_json, True)
