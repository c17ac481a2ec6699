"""The benchmark's own connections, and ways to spread work over several."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import Any, TypeVar

import asyncpg

Item = TypeVar("Item")
Connection = TypeVar("Connection")

CALLERS = 100


@asynccontextmanager
async def connect(url: str) -> AsyncIterator[asyncpg.Connection]:
    connection = await asyncpg.connect(url)
    try:
        await connection.set_type_codec("jsonb", schema="pg_catalog", encoder=json.dumps, decoder=json.loads)
        yield connection
    finally:
        await connection.close()


async def fetch(url: str, query: str, *arguments: object) -> list[Any]:
    async with connect(url) as connection:
        return await connection.fetch(query, *arguments)


@asynccontextmanager
async def open_many(
    open_one: Callable[[str], AbstractAsyncContextManager[Connection]], url: str, count: int
) -> AsyncIterator[list[Connection]]:
    async with AsyncExitStack() as stack:
        yield [await stack.enter_async_context(open_one(url)) for _ in range(count)]


async def share_out(
    send: Callable[[Connection, Sequence[Item]], Coroutine[Any, Any, None]],
    connections: Sequence[Connection],
    items: Sequence[Item],
) -> None:
    """Sends an equal share of the items on each connection, all at once."""
    async with asyncio.TaskGroup() as group:
        for index, connection in enumerate(connections):
            group.create_task(send(connection, items[index :: len(connections)]))


async def call_singly(calls: Sequence[Callable[[Item], Awaitable[object]]], items: Sequence[Item]) -> None:
    """One call for each item, from many tasks at once, as a web server makes them. The tasks share the `calls`."""
    waiting = iter(items)

    async def caller(call: Callable[[Item], Awaitable[object]]) -> None:
        for item in waiting:
            await call(item)

    async with asyncio.TaskGroup() as group:
        for number in range(CALLERS):
            group.create_task(caller(calls[number % len(calls)]))
