"""Lets a coroutine make blocking calls in one particular thread, to which a connection or an iterator belongs."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from queue import SimpleQueue
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")


class ErrandResult(Generic[T]):
    """What a call returned or raised. A future can't carry every exception, and some would stop its loop."""

    def __init__(self, value: T | None = None, error: BaseException | None = None) -> None:
        self._value, self._error = value, error

    @classmethod
    def of(cls, function: Callable[[], T], catching: type[BaseException] = Exception) -> "ErrandResult[T]":
        try:
            return cls(function())
        except catching as error:
            return cls(error=error)

    def unwrap(self) -> T:
        if self._error is not None:
            raise self._error
        return cast(T, self._value)


class Errands:
    """The thread calls `serve`, and makes the calls in the order that they were asked for."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[ErrandResult[Any]]] | None] = SimpleQueue()
        self._is_finished = False

    def add(self, function: Callable[[], T]) -> "asyncio.Future[ErrandResult[T]]":
        answer: asyncio.Future[ErrandResult[T]] = asyncio.get_running_loop().create_future()
        if self._is_finished:
            answer.set_result(ErrandResult(error=ConnectionResetError("the connection is closed")))
        else:
            self._queue.put((function, answer))
        return answer

    async def run(self, function: Callable[[], T]) -> T:
        """If this is cancelled, the call is still made."""
        return (await self.add(function)).unwrap()

    def finish(self) -> None:
        """Have `serve` return, after the calls that are waiting."""
        self._is_finished = True
        self._queue.put(None)

    def serve(self) -> None:
        while errand := self._queue.get():
            function, answer = errand
            outcome = ErrandResult[Any](error=asyncio.CancelledError())
            try:
                outcome = ErrandResult.of(function)
            finally:
                with suppress(RuntimeError):  # the loop has closed
                    answer.get_loop().call_soon_threadsafe(_settle, answer, outcome)
        self._queue.put(None)  # for a thread that is interrupted now, and so serves again


def _settle(answer: "asyncio.Future[ErrandResult[T]]", outcome: ErrandResult[T]) -> None:
    if not answer.done():
        answer.set_result(outcome)


# The thread that waits for this call of the blocking client.
blocked_caller: ContextVar[Errands | None] = ContextVar("forkflow_blocked_caller", default=None)
