"""Users' async sessions and connections from SQLAlchemy. Those that we open run on asyncpg."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from sqlalchemy import NullPool
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession, async_scoped_session, create_async_engine

from forkflow.store.drivers import Link, Send
from forkflow.store.drivers.sqlalchemy import SESSION_OPTIONS, Guarded, one_time_creator, send_for_caller, send_on
from forkflow.store.server import Server

# A pooler's next connection wouldn't know a statement that was prepared on this one.
_UNNAMED_STATEMENTS = {"prepared_statement_cache_size": 0, "prepared_statement_name_func": lambda: ""}


def join(given: Any) -> Send:
    return partial((given() if isinstance(given, async_scoped_session) else given).run_sync, send_for_caller)


async def open_link(server: Server) -> Link:
    driver = await server.connect(for_user=True)
    take = one_time_creator(driver)

    async def create() -> Any:
        return take()

    arguments = {"async_creator_fn": create, **(_UNNAMED_STATEMENTS if server.is_pooled else {})}
    engine = create_async_engine("postgresql+asyncpg://", connect_args=arguments, poolclass=NullPool)
    try:
        return _Link(await engine.connect(), driver)
    except BaseException as error:
        if driver.is_closed() and isinstance(error, Exception):
            raise server.unavailable(error) from None
        driver.terminate()
        raise


class _Link:
    is_wanted = False

    def __init__(self, connection: AsyncConnection, driver: Any) -> None:
        assert connection.sync_connection
        self._connection, self._driver = connection, driver
        self._guarded = Guarded(connection.sync_connection, lambda: not driver.is_in_transaction())
        self._is_in_use = False
        self.is_intact, self.is_idle = self._guarded.is_intact, self._guarded.is_idle
        self.has_escaped = self._guarded.has_escaped

    @asynccontextmanager
    async def transaction(self, isolation: str) -> AsyncIterator[None]:
        block = self._guarded.transaction(isolation)
        block.__enter__()  # it sends nothing
        self._is_in_use = True
        try:
            yield
        except BaseException as error:
            details = type(error), error, error.__traceback__
            await self._connection.run_sync(lambda _: block.__exit__(*details))
            raise
        else:
            await self._connection.run_sync(lambda _: block.__exit__(None, None, None))
        finally:
            self._is_in_use = False

    async def call(self, annotation: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if annotation is AsyncConnection:
            return await function(self._connection, *args, **kwargs)
        cls = annotation if issubclass(annotation, AsyncSession) else AsyncSession
        session = cls(bind=self._connection, **SESSION_OPTIONS)
        try:
            result = await function(session, *args, **kwargs)
            await session.commit()
            return result
        finally:
            await session.close()

    def send(self, text: str, arguments: list[Any]) -> Awaitable[Sequence[Any]]:
        return self._connection.run_sync(send_on, text, arguments)

    def is_closed(self) -> bool:
        return bool(self._driver.is_closed())

    def drop(self) -> None:
        self._driver.terminate()
        if not self._is_in_use:
            self._guarded.close()
