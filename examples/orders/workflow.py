"""An order waits up to three days for approval, and is then shipped."""

from datetime import timedelta

import asyncpg
from pydantic import BaseModel

import forkflow

app = forkflow.App(version="v1")


class Decision(BaseModel):
    approved: bool


@app.transaction
async def set_status(connection: asyncpg.Connection, order: int, status: str) -> None:
    await connection.execute("UPDATE orders SET status = $2 WHERE id = $1", order, status)


@app.step(once_per="order")
async def book_courier(order: int) -> str:
    """Stands in for a courier's API, and returns a tracking number."""
    return f"TRACK-{order:06}"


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
