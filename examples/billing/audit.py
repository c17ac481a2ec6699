"""Checks the provider's ledger against what each customer owes, without asking Forkflow or the workflow."""

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal

from examples.billing.customers import PERIOD, Customer

CENTS_PER_UNIT = 37


def problems(customers: Iterable[Customer], charges: Iterable[tuple[str, str, Decimal]]) -> list[str]:
    booked = defaultdict(list)
    for customer, period, amount in charges:
        booked[customer].append((period, amount))
    owed = {customer.id: [(PERIOD, Decimal(customer.units * CENTS_PER_UNIT) / 100)] for customer in customers}
    return [
        f"{customer} owes {_spell(owed.get(customer))} and was charged {_spell(booked.get(customer))}"
        for customer in sorted(owed.keys() | booked.keys())
        if owed.get(customer) != booked.get(customer)
    ]


def _spell(entries: list[tuple[str, Decimal]] | None) -> str:
    return " and ".join(f"{amount} for {period}" for period, amount in entries or []) or "nothing"
