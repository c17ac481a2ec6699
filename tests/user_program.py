"""A user's own program, for a Forkflow that is installed outside the checkout. It imports nothing from here."""

import asyncio
from decimal import Decimal

import forkflow

app = forkflow.App(version="v1")


@app.step
async def price(item: str) -> Decimal:
    return Decimal("12.50")


@app.step(once=True)
async def pay(amount: Decimal) -> str:
    if forkflow.current().workflow_id == "first":
        raise ConnectionError("the bank is down")
    return f"paid {amount}"


@app.workflow
async def buy(item: str) -> str:
    return await pay(await price(item))


async def main():
    async with forkflow.connect() as client:
        try:
            await (await client.start(buy("a lamp"), id="first")).result(timeout=60)
        except ConnectionError:
            fork = await client.fork("first")
            print(await fork.result(timeout=60), [step.name for step in await fork.steps() if step.inherited])


if __name__ == "__main__":
    asyncio.run(main())
