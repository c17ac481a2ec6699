"""Gives a blocking connection a thread of its own, where plain `def` transactions run."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, suppress
from contextvars import copy_context
from functools import partial
from typing import Any, Protocol

from forkflow.errors import DatabaseUnavailable
from forkflow.store.drivers import Cutter
from forkflow.store.errands import ErrandResult, Errands


class BlockingLink(Protocol):
    """A `Link` whose calls block. Only the three `is_` methods are called from another thread."""

    def transaction(self, isolation: str) -> AbstractContextManager[object]: ...

    def call(self, annotation: Any, function: Callable[[Any], Any]) -> Any: ...

    def send(self, text: str, arguments: list[Any]) -> Sequence[Any]: ...

    def is_closed(self) -> bool: ...

    def is_intact(self) -> bool: ...

    def has_escaped(self) -> bool: ...

    def is_idle(self) -> bool: ...

    def fileno(self) -> int: ...

    def close(self) -> None: ...


class ThreadedLink:
    """A function that outlives its timeout keeps the thread, and loses the connection. So it can commit nothing."""

    is_wanted = False
    _link: BlockingLink

    def __init__(self) -> None:
        self._errands = Errands()
        self._open = ExitStack()  # the transaction
        self._cutter: Cutter | None = None
        self._running: asyncio.Future[Any] | None = None

    @classmethod
    async def open(cls, connect: Callable[[], BlockingLink]) -> "ThreadedLink":
        self = cls()
        try:
            threading.Thread(target=self._serve, name="forkflow-transaction", daemon=True).start()
        except RuntimeError as error:  # no failure of the transaction, which waits
            raise DatabaseUnavailable(f"The system won't start a thread for a connection: {error}.") from None
        try:
            await self._errands.run(partial(self._connect, connect))
        except BaseException:
            self.drop()
            raise
        return self

    @asynccontextmanager
    async def transaction(self, isolation: str) -> AsyncIterator[None]:
        await self._errands.run(lambda: self._open.enter_context(self._link.transaction(isolation)))
        try:
            yield
        except Exception:
            if not self._is_abandoned():
                await self._errands.run(self._roll_back)
            raise
        await self._errands.run(self._open.close)

    async def call(self, annotation: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        work = partial(copy_context().run, self._link.call, annotation, lambda first: function(first, *args, **kwargs))
        self._running = self._errands.add(lambda: ErrandResult.of(work, BaseException))
        return (await self._running).unwrap().unwrap()

    def send(self, text: str, arguments: list[Any]) -> Awaitable[Sequence[Any]]:
        return self._errands.run(partial(self._link.send, text, arguments))

    def is_closed(self) -> bool:
        return self._link.is_closed()

    def is_intact(self) -> bool:
        return not self._is_abandoned() and self._link.is_intact()

    def has_escaped(self) -> bool:
        return not self._is_abandoned() and self._link.has_escaped()

    def is_idle(self) -> bool:
        return not self._is_abandoned() and self._link.is_idle()

    def drop(self) -> None:
        if self._cutter:
            self._cutter.cut()
        self._errands.finish()

    def _is_abandoned(self) -> bool:
        return self._running is not None and self._running.cancelled()

    def _connect(self, connect: Callable[[], BlockingLink]) -> None:
        self._link = connect()
        self._cutter = Cutter(self._link.fileno())

    def _roll_back(self) -> None:
        self._open.__exit__(RuntimeError, RuntimeError("The transaction is rolled back."), None)

    def _serve(self) -> None:
        self._errands.serve()
        if self._cutter:
            with suppress(Exception):  # the connection is cut
                self._roll_back()
            self._link.close()
            self._cutter.cut()
