"""Keeps a number of child processes running."""

import multiprocessing
import signal
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from typing import TypeVar

import anyio

from forkflow.log import logger

T = TypeVar("T")

_STEADY_SECONDS = 10.0  # a child that lived this long wasn't failing at start-up


def supervise(main: Callable[[T], None], arguments: list[T], *, patience: float) -> None:
    """Keep a child for each argument until SIGINT or SIGTERM. They get SIGTERM then, and SIGKILL after `patience`."""
    children: set[BaseProcess] = set()

    async def keep_one(argument: T) -> None:
        pause = 0.0
        while True:
            child = multiprocessing.get_context("spawn").Process(target=main, args=(argument,))
            child.start()
            children.add(child)
            started_at = anyio.current_time()
            await _exit_of(child)
            children.discard(child)
            is_steady = anyio.current_time() - started_at > _STEADY_SECONDS
            pause = 0.0 if is_steady else min(2 * pause + 0.05, 5.0)
            logger().warning("A worker process exited; starting another", pid=child.pid, exit_code=child.exitcode)
            await anyio.sleep(pause)

    async def stop_all(done: anyio.CancelScope) -> None:
        for child in children:
            child.terminate()
        for child in children:
            await _exit_of(child)
        done.cancel()

    async def run() -> None:
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            async with anyio.create_task_group() as keepers:
                for argument in arguments:
                    keepers.start_soon(keep_one, argument)
                await anext(signals)
                keepers.cancel_scope.cancel()
            async with anyio.create_task_group() as stopping:
                stopping.cancel_scope.deadline = anyio.current_time() + patience
                stopping.start_soon(stop_all, stopping.cancel_scope)
                while await anext(signals) != signal.SIGINT:  # a second Ctrl-C doesn't wait
                    pass
                stopping.cancel_scope.cancel()

    try:
        anyio.run(run)
    finally:
        for child in children:
            child.kill()


async def _exit_of(child: BaseProcess) -> None:
    await anyio.wait_readable(child.sentinel)
    child.join()
