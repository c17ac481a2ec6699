"""An order waits up to three days for approval, and is then shipped."""

from collections.abc import AsyncIterator
from datetime import timedelta

from pydantic import BaseModel
from sqlalchemy.ext.asyncio import AsyncSession

import forkflow
from examples.orders.courier import Courier
from examples.orders.tables import Order

app = forkflow.App(version="v1")


class Decision(BaseModel):
    approved: bool


@app.lifespan
async def open_courier() -> AsyncIterator[Courier]:
    async with Courier() as courier:
        yield courier


@app.transaction
async def set_status(session: AsyncSession, order: int, status: str) -> None:
    (await session.get_one(Order, order)).status = status


@app.step(once_per="order")
async def book_courier(order: int, courier: forkflow.Inject[Courier] = forkflow.INJECTED) -> str:
    return await courier.book(order)


@app.workflow
async def fulfil(order: int) -> str:
    await forkflow.emit("progress", "waiting for approval")
    status = await wait_for_decision()
    await forkflow.emit("progress", status)
    if status == "approved":
        await forkflow.emit("progress", f"shipped as {await book_courier(order)}")
        status = "shipped"
    await set_status(order, status)
    return status


async def wait_for_decision() -> str:
    try:
        decision = await forkflow.receive("decision", timeout=timedelta(days=3), type=Decision)
    except TimeoutError:
        return "expired"
    return "approved" if decision.approved else "rejected"
