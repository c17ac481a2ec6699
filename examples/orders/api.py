"""The HTTP side. It has no authentication: put your own in front of approvals."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Annotated

import asyncpg
from fastapi import FastAPI, Header, HTTPException, Path, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine

import forkflow
from examples.orders.tables import Base, Order
from examples.orders.workflow import Decision, app, fulfil
from forkflow_workers import Worker

OrderId = Annotated[int, Path(ge=1, lt=2**31)]


class NewOrder(BaseModel):
    item: str = Field(pattern=r"^[^\x00]{1,200}$")


class ShownOrder(NewOrder):
    id: int
    status: str


@asynccontextmanager
async def lifespan(api: FastAPI) -> AsyncIterator[dict[str, object]]:
    url = api.state.database_url
    engine = create_async_engine("postgresql+asyncpg://", async_creator=partial(asyncpg.connect, url))
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    async with forkflow.connect(url) as client, Worker(app, url):
        yield {"sessions": async_sessionmaker(engine, expire_on_commit=False), "client": client}
    await engine.dispose()


api = FastAPI(title="Orders", lifespan=lifespan)


@api.post("/orders", status_code=201, response_model=ShownOrder)
async def place_order(new: NewOrder, request: Request) -> Order:
    # One transaction: there is never an order without its workflow, or a workflow without its order.
    async with request.state.sessions.begin() as session:
        session.add(order := Order(item=new.item))
        await session.flush()  # which gives it its id
        await request.state.client.start(fulfil(order.id), id=order.workflow_id, connection=session)
    return order


@api.get("/orders/{id}", response_model=ShownOrder)
async def get_order(id: OrderId, request: Request) -> Order:
    async with request.state.sessions() as session:
        if order := await session.get(Order, id):
            return order
    raise HTTPException(404, f"There is no order {id}.")


@api.post("/orders/{id}/decision", status_code=202)
async def decide(id: OrderId, decision: Decision, request: Request) -> None:
    order = await get_order(id, request)
    if order.status != "placed":
        raise HTTPException(409, f"Order {id} is already {order.status}.")
    # The key makes a double click one message.
    await request.state.client.send(order.workflow_id, "decision", decision, key="decision")


@api.get("/orders/{id}/progress")
async def follow_progress(
    id: OrderId, request: Request, last_event_id: Annotated[int, Header(ge=0, lt=2**63)] = 0
) -> StreamingResponse:
    """A browser that reconnects sends the id of the last event that it saw."""
    handle = await request.state.client.handle((await get_order(id, request)).workflow_id).latest()
    stages = handle.stream("progress", after=last_event_id, with_offsets=True)
    events = (f"data: {json.dumps(stage.value)}\nid: {stage.offset}\n\n" async for stage in stages)
    return StreamingResponse(events, media_type="text/event-stream")
