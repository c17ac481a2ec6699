"""Lets a step's thread call what must run on the worker's event loop."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Generator
from concurrent.futures import wait
from typing import TYPE_CHECKING, Any, NoReturn

from forkflow.replay.threads import heartbeat

if TYPE_CHECKING:
    from forkflow.replay.execution import Execution

_LOOK_SECONDS = 0.5


class _Done(Coroutine[Any, Any, None]):
    """It may be awaited, as under `asyncio.run`, and doesn't warn if it isn't."""

    def __await__(self) -> Generator[Any, None, None]:
        yield from ()

    def send(self, value: object) -> NoReturn:
        raise StopIteration

    def throw(self, error: Any, *_: Any) -> NoReturn:
        raise error

    def close(self) -> None:
        pass


def is_on_loop(execution: "Execution") -> bool:
    try:
        return asyncio.get_running_loop() is execution.host.loop
    except RuntimeError:
        return False


def run_from_thread(execution: "Execution", work: Callable[[], Awaitable[None]]) -> Coroutine[Any, Any, None]:
    """Blocks until it is done. Like `heartbeat`, it stops a thread that nobody waits for."""

    async def run() -> None:
        heartbeat()  # on the loop, so that nothing lands after the step's own ending
        await work()

    running = None
    while not (running and running.done()):
        if execution.is_closed:  # and so perhaps is the loop
            raise asyncio.CancelledError
        running = running or asyncio.run_coroutine_threadsafe(run(), execution.host.loop)
        wait([running], _LOOK_SECONDS)
    if running.cancelled():
        raise asyncio.CancelledError
    running.result()
    return _Done()
