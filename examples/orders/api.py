"""The HTTP side. It has no authentication: put your own in front of approvals."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

import asyncpg
from fastapi import FastAPI, HTTPException, Path, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

import forkflow
from examples.orders.workflow import Decision, app, fulfil
from forkflow_workers import Worker

TABLE = """
    CREATE TABLE IF NOT EXISTS orders (
        id serial PRIMARY KEY, item text NOT NULL, status text NOT NULL DEFAULT 'placed'
    )
"""

OrderId = Annotated[int, Path(ge=1, lt=2**31)]


class NewOrder(BaseModel):
    item: str = Field(pattern=r"^[^\x00]{1,200}$")


class Order(NewOrder):
    id: int
    status: str


@asynccontextmanager
async def lifespan(api: FastAPI) -> AsyncIterator[dict[str, object]]:
    url = api.state.database_url
    async with asyncpg.create_pool(url, min_size=1) as pool:
        await pool.execute(TABLE)
        async with forkflow.connect(url) as client, Worker(app, url):
            yield {"pool": pool, "client": client}


api = FastAPI(title="Orders", lifespan=lifespan)


@api.post("/orders", status_code=201)
async def place_order(new: NewOrder, request: Request) -> Order:
    # One transaction: there is never an order without its workflow, or a workflow without its order.
    async with request.state.pool.acquire() as connection, connection.transaction():
        order = Order(**await connection.fetchrow("INSERT INTO orders (item) VALUES ($1) RETURNING *", new.item))
        await request.state.client.start(fulfil(order.id), id=workflow_id(order), connection=connection)
    return order


@api.get("/orders/{id}")
async def get_order(id: OrderId, request: Request) -> Order:
    if row := await request.state.pool.fetchrow("SELECT * FROM orders WHERE id = $1", id):
        return Order(**row)
    raise HTTPException(404, f"There is no order {id}.")


@api.post("/orders/{id}/decision", status_code=202)
async def decide(id: OrderId, decision: Decision, request: Request) -> None:
    order = await get_order(id, request)
    if order.status != "placed":
        raise HTTPException(409, f"Order {id} is already {order.status}.")
    # The key makes a double click one message.
    await request.state.client.send(workflow_id(order), "decision", decision, key="decision")


@api.get("/orders/{id}/progress")
async def follow_progress(id: OrderId, request: Request) -> StreamingResponse:
    handle = await request.state.client.handle(workflow_id(await get_order(id, request))).latest()
    events = (f"data: {json.dumps(stage)}\n\n" async for stage in handle.stream("progress"))
    return StreamingResponse(events, media_type="text/event-stream")


def workflow_id(order: Order) -> str:
    return f"order-{order.id}"
