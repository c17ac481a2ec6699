"""Two single workflows whose charges go wrong: one is never answered, and one is refunded."""

from contextlib import suppress

import asyncpg

import forkflow
from examples.billing.customers import PERIOD, Customer
from examples.billing.payments import OutOfStock
from examples.billing.stage import console


async def lose_a_reply(client: forkflow.Client, ledger: asyncpg.Connection, customer: Customer) -> None:
    await ledger.execute("INSERT INTO unanswered VALUES ($1)", customer.id)
    handle = await client.start(forkflow.Call("bill", customer=customer.id, period=PERIOD), version="v2")
    while not (effects := await client.effects(handle.id)) or effects[0].state == "STARTED":
        with suppress(forkflow.ResultTimeout):
            await handle.result(timeout=0.05)
    await show_effects(client, handle.id, "after the timeout")
    await handle.result()
    await show_effects(client, handle.id, "after verify asked the provider")


async def refund_and_charge_again(client: forkflow.Client, ledger: asyncpg.Connection, customer: Customer) -> None:
    await ledger.execute("INSERT INTO out_of_stock VALUES ($1)", customer.id)
    handle = await client.start(forkflow.Call("order", customer=customer.id, period=PERIOD), version="v2")
    with suppress(OutOfStock):
        await handle.result()
    await show_effects(client, handle.id, "after shipping failed")

    await ledger.execute("TRUNCATE out_of_stock")
    await (await client.fork(handle.id, reason="Back in stock")).result()
    await show_effects(client, handle.id, "after a fork with no options")


async def show_effects(client: forkflow.Client, id: str, when: str) -> None:
    effects = ", ".join(f"{effect.step} {effect.state}" for effect in await client.effects(id))
    console.print(f"   {when}: {effects}")
