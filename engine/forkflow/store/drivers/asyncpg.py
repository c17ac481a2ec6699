"""Users' connections from asyncpg."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

import asyncpg
from asyncpg.transaction import Transaction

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
    is_wanted = False

    def __init__(self, connection: "asyncpg.Connection[Any]") -> None:
        self._connection = connection
        self._begun: tuple[Transaction, str] | None = None  # for the next caller, with its isolation

    @asynccontextmanager
    async def transaction(self, isolation: Any) -> AsyncIterator[None]:
        (block, level), self._begun = self._begun or (None, None), None
        if block and level != isolation:
            await block.rollback()
        if not block or level != isolation:
            await (block := self._connection.transaction(isolation=isolation)).start()
        try:
            yield
            if self.is_wanted:
                await self._commit_and_begin(isolation)
                self._begun = block, isolation  # to asyncpg it is all one, so a user's own block is still a savepoint
                return
        except BaseException:
            if not self.is_closed():
                await block.rollback()
            raise
        await block.commit()

    async def _commit_and_begin(self, isolation: str) -> None:
        try:
            await self._connection.execute(f"COMMIT; BEGIN ISOLATION LEVEL {isolation.replace('_', ' ')}")
        except (asyncpg.OperatorInterventionError, asyncpg.InsufficientResourcesError):
            self.drop()  # it may be the BEGIN that failed, so this counts as a lost reply
            raise

    def call(self, annotation: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return function(self._connection, *args, **kwargs)

    def send(self, text: str, arguments: list[Any]) -> Awaitable[Sequence[Any]]:
        return self._connection.fetch(text, *arguments)

    def is_closed(self) -> bool:
        return self._connection.is_closed()

    def is_intact(self) -> bool:
        return self._connection.is_in_transaction()

    def has_escaped(self) -> bool:
        return self.is_idle()

    def is_idle(self) -> bool:
        return not self._connection.is_in_transaction()

    def drop(self) -> None:
        self._connection.terminate()
