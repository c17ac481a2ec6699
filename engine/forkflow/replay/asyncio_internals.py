"""All that Forkflow knows of asyncio beyond its documentation. `self_check` proves it on the running Python."""

import asyncio
import sys
import traceback
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from functools import cache
from types import FrameType
from typing import Any, NamedTuple

from forkflow.errors import ForkflowError


class Creator(NamedTuple):
    """What asked for a task."""

    is_wait_for: bool = False  # which makes one on Python 3.11 only, while its caller waits
    as_completed: object = None  # what that function was given. It makes its tasks in set order.


def creator_of_task(frame: FrameType | None) -> Creator:
    """`frame` is the caller of the loop's `create_task`."""
    while frame and _is_in(frame, "asyncio"):
        if frame.f_code.co_qualname == "wait_for":
            return Creator(is_wait_for=True)
        if frame.f_code.co_qualname == "as_completed":
            return Creator(as_completed=frame.f_locals["fs"])
        frame = frame.f_back
    return Creator()


def closes_a_generator(coroutine: object) -> bool:
    """Whether this is what the garbage collector runs in a task, to close an async generator."""
    return type(coroutine).__name__ == "async_generator_athrow"


def ends_a_sleep(callback: object) -> bool:
    return getattr(callback, "__name__", "") == "_set_result_unless_cancelled"


def is_from_deadline(error: BaseException) -> bool:
    """Did asyncio or anyio raise this because a deadline passed? It doesn't say which steps it cancelled."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return isinstance(error, TimeoutError) and bool(frames) and _is_in(frames[-1], "asyncio", "anyio")


def tasks_behind(future: object) -> list[object]:
    """Those that a `gather` joins, or else the future itself."""
    return getattr(future, "_children", [future])


def is_awaited(task: "asyncio.Task[Any]") -> bool:
    return bool(task._callbacks)


def override(loop: object, **methods: Callable[..., Any]) -> Callable[[], None]:
    """Replace methods of this one loop. Returns the function that puts them back."""
    vars(loop).update(methods)

    def restore() -> None:
        for name in methods:
            del vars(loop)[name]

    return restore


def _is_in(frame: FrameType, *packages: str) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in packages


@cache
def self_check(loop_class: Callable[[], asyncio.AbstractEventLoop]) -> None:
    """A Python or a loop that breaks one of these would replay workflows wrongly, and nothing would say so."""

    def try_on_a_new_loop() -> dict[str, bool]:
        with asyncio.Runner(loop_factory=loop_class) as runner:
            return runner.run(_try_probes(), context=Context())

    with ThreadPoolExecutor(1) as thread:  # so that the application's own loop isn't touched
        probes = thread.submit(try_on_a_new_loop).result()
    if failed := [probe for probe, holds in probes.items() if not holds]:
        raise ForkflowError(
            f"Forkflow can't replay workflows on Python {sys.version.split()[0]} with {loop_class.__name__}: it can't "
            f"recognise {', '.join(failed)}. Upgrade Forkflow, or use another Python or event loop."
        )


async def _try_probes() -> dict[str, bool]:
    async def generator() -> AsyncIterator[None]:
        yield

    async def sleep() -> None:
        await asyncio.sleep(0.001)

    def create_task(coroutine: Any, **options: Any) -> Any:
        creators.append(creator_of_task(sys._getframe(1)))
        return asyncio.Task(coroutine, loop=loop, **options)

    def call_later(delay: float, callback: Any, *args: Any, **options: Any) -> Any:
        timers.append(callback)
        return plain_call_later(delay, callback, *args, **options)

    def call_soon(callback: Any, *args: Any, **options: Any) -> Any:
        callbacks.append(callback)
        return plain_call_soon(callback, *args, **options)

    loop = asyncio.get_running_loop()
    creators: list[Creator] = []
    timers: list[object] = []
    callbacks: list[object] = []
    plain_call_later, plain_call_soon, given, timeout = loop.call_later, loop.call_soon, [sleep()], None
    override(loop, call_later=call_later, call_soon=call_soon)
    restore = override(loop, create_task=create_task)
    await next(iter(asyncio.as_completed(given)))
    await asyncio.wait_for(sleep(), 60)
    restore()
    try:
        async with asyncio.timeout(0):
            await asyncio.Event().wait()
    except TimeoutError as error:
        timeout = error
    task = asyncio.create_task(sleep())
    gathered, closing = asyncio.gather(task), generator().aclose()  # type: ignore[attr-defined]
    probes = {
        "as_completed": bool(creators) and creators[0].as_completed is given,
        "wait_for": all(creator.is_wait_for for creator in creators[1:]),
        "asyncio.sleep": any(map(ends_a_sleep, timers)),
        "when a task is woken": bool(callbacks),
        "a timeout": timeout is not None and is_from_deadline(timeout),
        "gather": tasks_behind(gathered) == [task] and is_awaited(task),
        "the closing of a generator": closes_a_generator(closing),
    }
    await closing
    await gathered
    return probes
