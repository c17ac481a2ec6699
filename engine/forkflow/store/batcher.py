"""Sends the calls that many tasks make at once in one go, as a web server's starts come."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from contextvars import Context
from dataclasses import replace
from typing import Generic, TypeVar

from forkflow.store.connection import Connection
from forkflow.store.server import Server
from forkflow.store.tasks import end_tasks

T = TypeVar("T")
R = TypeVar("R")

_BATCH = 500


class Batcher(Generic[T, R]):
    """There is no timer: a lone call goes at once, and a batch is whatever gathered during the last one.

    A batch gets one try, and waits for no lock. So one call that is bad or blocked never holds up another.
    """

    def __init__(self, server: Server, send: Callable[[Connection, list[T]], Awaitable[Sequence[R | None]]]) -> None:
        self._connection = Connection(replace(server, settings=server.settings | {"lock_timeout": "50ms"}))
        self._send = send
        self._waiting: list[tuple[T, asyncio.Future[R | None]]] = []
        self._sender: asyncio.Task[None] | None = None
        self._is_closed = False

    def attempt(self, item: T) -> "asyncio.Future[R | None]":
        """Resolves to None if the caller must send this one by itself. It may have taken effect all the same."""
        answer: asyncio.Future[R | None] = asyncio.get_running_loop().create_future()
        if self._is_closed:
            answer.set_result(None)
            return answer
        self._waiting.append((item, answer))
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send_all(), context=Context())
        return answer

    async def close(self) -> None:
        self._is_closed = True
        self._answer(len(self._waiting), {})
        self._connection.close()
        await end_tasks(self._sender)

    async def _send_all(self) -> None:
        while self._waiting:
            size, results = min(len(self._waiting), _BATCH), dict[int, R | None]()
            wanted = {index: item for index, (item, answer) in enumerate(self._waiting[:size]) if not answer.done()}
            # Whatever went wrong is raised to the caller whose own try meets it again.
            with suppress(Exception):
                if wanted:
                    results = dict(zip(wanted, await self._send(self._connection, list(wanted.values())), strict=True))
            self._answer(size, results)

    def _answer(self, size: int, results: dict[int, R | None]) -> None:
        for index, (_, answer) in enumerate(self._waiting[:size]):
            if not answer.done():
                answer.set_result(results.get(index))
        del self._waiting[:size]
