"""Stand-ins for a payment provider and a warehouse. They have a database of their own, which Forkflow never sees.

The provider books every charge that reaches it, even under a key that it has seen, so a repeat would show.
"""

import asyncio
import os
from decimal import Decimal

import asyncpg

URL_VARIABLE = "BILLING_LEDGER_URL"
SCHEMA = """
    CREATE TABLE charge (id serial PRIMARY KEY, customer text, period text, amount numeric, idempotency_key text);
    CREATE TABLE refund (charge integer REFERENCES charge);
    CREATE TABLE outage (customer text PRIMARY KEY);
    CREATE TABLE unanswered (customer text PRIMARY KEY);
    CREATE TABLE out_of_stock (customer text PRIMARY KEY);
"""
TIMEOUT_SECONDS = 0.5

_pool: asyncio.Future[asyncpg.Pool] | None = None


class ProviderDown(Exception):
    pass


class InvalidAmount(Exception):
    pass


class OutOfStock(Exception):
    pass


async def charge(customer: str, period: str, amount: Decimal, key: str) -> int:
    """Book a charge and return its number."""
    if amount.as_tuple().exponent != -2:
        raise InvalidAmount(f"{amount} isn't an amount with two decimals")
    booked = await (await _connections()).fetchrow(
        """
        INSERT INTO charge (customer, period, amount, idempotency_key)
        SELECT $1, $2, $3, $4 WHERE NOT EXISTS (SELECT FROM outage WHERE customer = $1)
        RETURNING id, customer IN (SELECT customer FROM unanswered) AS is_unanswered
        """,
        customer,
        period,
        amount,
        key,
    )
    if booked is None:
        raise ProviderDown(f"503 Service Unavailable for {customer}")
    if booked["is_unanswered"]:
        await asyncio.sleep(TIMEOUT_SECONDS)
        raise TimeoutError(f"No reply within {TIMEOUT_SECONDS} s")
    return booked["id"]


async def find_charge(key: str) -> int | None:
    return await (await _connections()).fetchval("SELECT id FROM charge WHERE idempotency_key = $1", key)


async def refund(charge_number: int) -> None:
    await (await _connections()).execute("INSERT INTO refund VALUES ($1)", charge_number)


async def ship(customer: str) -> None:
    if await (await _connections()).fetchval("SELECT true FROM out_of_stock WHERE customer = $1", customer):
        raise OutOfStock(f"Nothing to ship to {customer}")


async def _connections() -> asyncpg.Pool:
    global _pool
    _pool = _pool or asyncio.ensure_future(asyncpg.create_pool(os.environ[URL_VARIABLE], min_size=4, max_size=4))
    return await asyncio.shield(_pool)
