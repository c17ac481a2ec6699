"""How a service waits out a database failure."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from time import monotonic
from typing import NamedTuple, NoReturn, TypeVar

from forkflow.errors import DatabaseError
from forkflow.log import logger
from forkflow.store.database import back_off

T = TypeVar("T")


class Failing(NamedTuple):
    since: float
    last: float
    error: str


# The services of the worker that this task belongs to which are failing, by name.
failing: ContextVar[dict[str, Failing]] = ContextVar("forkflow_failing")


class Outage:
    """Logs once when failures begin and once when they end, and spaces out the tries between."""

    def __init__(self, service: str, longest_pause: float = 1.0) -> None:
        self._service, self._longest_pause = service, longest_pause
        self._pauses = back_off(longest_pause)
        self._since: float | None = None

    def note(self, error: DatabaseError) -> float:
        """Returns how long to wait before the next try."""
        if self._since is None:
            logger().warning("The database failed; trying again", service=self._service, error=str(error))
            self._since = monotonic()
        failing.get({})[self._service] = Failing(self._since, monotonic(), str(error))
        return next(self._pauses)

    async def pause(self, error: DatabaseError) -> None:
        await asyncio.sleep(self.note(error))

    def end(self) -> None:
        if self._since is not None:
            logger().info("The database is back", service=self._service)
            failing.get({}).pop(self._service, None)
            self._since, self._pauses = None, back_off(self._longest_pause)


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
