"""A stand-in for a payment provider. Its ledger is a database of its own, which Forkflow never sees.

It ignores idempotency keys on purpose: every charge that reaches it is booked, so a repeat would show.
"""

import asyncio
import os
from decimal import Decimal

import asyncpg

URL_VARIABLE = "BILLING_LEDGER_URL"
SCHEMA = """
    CREATE TABLE charge (id serial PRIMARY KEY, customer text, period text, amount numeric, idempotency_key text);
    CREATE TABLE outage (customer text PRIMARY KEY);
"""

_pool: asyncio.Future[asyncpg.Pool] | None = None


class ProviderDown(Exception):
    pass


class InvalidAmount(Exception):
    pass


async def charge(customer: str, period: str, amount: Decimal, key: str) -> int:
    """Book a charge and return its number."""
    if amount.as_tuple().exponent != -2:
        raise InvalidAmount(f"{amount} isn't an amount with two decimals")
    number = await (await _connections()).fetchval(
        """
        INSERT INTO charge (customer, period, amount, idempotency_key)
        SELECT $1, $2, $3, $4 WHERE NOT EXISTS (SELECT FROM outage WHERE customer = $1)
        RETURNING id
        """,
        customer,
        period,
        amount,
        key,
    )
    if number is None:
        raise ProviderDown(f"503 Service Unavailable for {customer}")
    return number


async def _connections() -> asyncpg.Pool:
    global _pool
    _pool = _pool or asyncio.ensure_future(asyncpg.create_pool(os.environ[URL_VARIABLE], min_size=4, max_size=4))
    return await asyncio.shield(_pool)
