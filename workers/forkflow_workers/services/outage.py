"""How a service waits out a database failure."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NoReturn, TypeVar

from forkflow.errors import DatabaseError
from forkflow.log import logger
from forkflow.store.database import back_off

T = TypeVar("T")


class Outage:
    """Logs once when failures begin and once when they end, and spaces out the tries between."""

    def __init__(self, service: str, longest_pause: float = 1.0) -> None:
        self._service, self._longest_pause = service, longest_pause
        self._pauses = back_off(longest_pause)
        self._is_on = False

    async def pause(self, error: DatabaseError) -> None:
        if not self._is_on:
            logger().warning("The database failed; trying again", service=self._service, error=str(error))
        self._is_on = True
        await asyncio.sleep(next(self._pauses))

    def end(self) -> None:
        if self._is_on:
            logger().info("The database is back", service=self._service)
            self._is_on, self._pauses = False, back_off(self._longest_pause)


async def repeat(service: str, turn: Callable[[], Awaitable[None]]) -> NoReturn:
    outage = Outage(service)
    while True:
        try:
            await turn()
            outage.end()
        except DatabaseError as error:
            await outage.pause(error)


async def persist(service: str, attempt: Callable[[], Awaitable[T]]) -> T:
    outage = Outage(service)
    while True:
        try:
            return await attempt()
        except DatabaseError as error:
            await outage.pause(error)
