"""The billing workflows, in three versions. v1 has a localization bug, v1.1 fails to fix it, and v2 does."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

import forkflow
from examples.billing import customers, payments

PRICE_PER_UNIT = Decimal("0.37")


@dataclass(frozen=True)
class Usage:
    customer: str
    country: str
    period: str
    units: int


@dataclass(frozen=True)
class Invoice:
    customer: str
    period: str
    amount: Decimal
    printed_amount: str


@dataclass(frozen=True)
class Receipt:
    charge_number: int
    text: str


def localize(amount: Decimal, country: str) -> str:
    english = f"{amount:,.2f}"
    return english.translate(str.maketrans(",.", ".,")) if country == "DE" else english


def invoice_v1(usage: Usage) -> Invoice:
    printed = localize(usage.units * PRICE_PER_UNIT, usage.country)
    # The bug: the amount is read back from the printed text, as if every country wrote 1,234.50.
    return Invoice(usage.customer, usage.period, Decimal(printed.replace(",", "")), printed)


def invoice_v1_1(usage: Usage) -> Invoice:
    printed = localize(usage.units * PRICE_PER_UNIT, usage.country)
    # Still wrong: this drops Germany's decimal comma along with its thousands separator.
    return Invoice(usage.customer, usage.period, Decimal(printed.replace(".", "").replace(",", "")), printed)


def invoice_v2(usage: Usage) -> Invoice:
    amount = usage.units * PRICE_PER_UNIT
    return Invoice(usage.customer, usage.period, amount, localize(amount, usage.country))


def build(version: str, make_invoice: Callable[[Usage], Invoice]) -> forkflow.App:
    """Versions are normally separate deployments. Here they share a file."""
    app = forkflow.App(version=version)

    @app.step
    async def look_up_usage(customer: str, period: str) -> Usage:
        found = customers.find(customer)
        return Usage(customer, found.country, period, found.units)

    @app.step
    async def generate_invoice(usage: Usage) -> Invoice:
        return make_invoice(usage)

    @app.step(once_per=("invoice.customer", "invoice.period"), timeout=30)
    async def charge(invoice: Invoice) -> int:
        key = forkflow.current().idempotency_key
        return await payments.charge(invoice.customer, invoice.period, invoice.amount, key)

    @charge.verify(delay=1)
    async def find_charge(invoice: Invoice) -> int:
        if number := await payments.find_charge(forkflow.current().idempotency_key):
            return number
        raise forkflow.NotApplied

    @app.step(once=True, undoes=charge)
    async def refund(charge_number: int) -> None:
        await payments.refund(charge_number)

    @app.step
    async def ship(customer: str) -> None:
        await payments.ship(customer)

    @app.step
    async def send_receipt(invoice: Invoice, charge_number: int) -> Receipt:
        return Receipt(charge_number, f"Thank you for paying {invoice.printed_amount} for {invoice.period}.")

    @app.workflow
    async def bill(customer: str, period: str) -> Receipt:
        usage = await look_up_usage(customer, period)
        invoice = await generate_invoice(usage)
        return await send_receipt(invoice, await charge(invoice))

    @app.workflow
    async def order(customer: str, period: str) -> Receipt:
        invoice = await generate_invoice(await look_up_usage(customer, period))
        charge_number = await charge(invoice)
        try:
            await ship(customer)
        except payments.OutOfStock:
            await refund(charge_number)
            raise
        return await send_receipt(invoice, charge_number)

    return app


v1 = build("v1", invoice_v1)
v1_1 = build("v1.1", invoice_v1_1)
v2 = build("v2", invoice_v2)
