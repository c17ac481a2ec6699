"""Users' connections from asyncpg."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

import asyncpg

from forkflow.store.drivers import Link, Send, no_transaction
from forkflow.store.server import Server


def join(connection: "asyncpg.Connection[Any]") -> Send:
    async def send(text: str, arguments: list[Any]) -> Sequence[Any]:
        if not connection.is_closed() and not connection.is_in_transaction():
            raise no_transaction(
                "Call it inside `async with connection.transaction()`. If the connection is SQLAlchemy's, "
                "pass the session itself, which begins its transaction only when it first needs one."
            )
        return await connection.fetch(text, *arguments)

    return send


async def open_link(server: Server) -> Link:
    return _Link(await server.connect(for_user=True))


class _Link:
    def __init__(self, connection: "asyncpg.Connection[Any]") -> None:
        self._connection = connection

    def transaction(self, isolation: Any) -> AbstractAsyncContextManager[object]:
        return self._connection.transaction(isolation=isolation)

    def call(self, annotation: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return function(self._connection, *args, **kwargs)

    def send(self, text: str, arguments: list[Any]) -> Awaitable[Sequence[Any]]:
        return self._connection.fetch(text, *arguments)

    def is_closed(self) -> bool:
        return self._connection.is_closed()

    def is_intact(self) -> bool:
        return self._connection.is_in_transaction()

    def is_idle(self) -> bool:
        return not self._connection.is_in_transaction()

    def drop(self) -> None:
        self._connection.terminate()
