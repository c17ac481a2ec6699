"""Keeps a number of child processes running."""

import multiprocessing
import signal
from collections.abc import AsyncIterator, Callable
from multiprocessing.process import BaseProcess
from typing import TypeVar

import anyio

from forkflow.log import logger

T = TypeVar("T")

_STEADY_SECONDS = 10.0  # a child that lived this long wasn't failing at start-up
_LOOK_SECONDS = 1.0


def supervise(
    main: Callable[[T], None], arguments: list[T], *, patience: float, changes: AsyncIterator[object] | None = None
) -> None:
    """Keep a child for each argument until SIGINT or SIGTERM. They get SIGTERM then, and SIGKILL after `patience`.

    Each item of `changes` replaces the children in the same way. One that fails at start-up waits for the next.
    """
    children: set[BaseProcess] = set()
    next_change = anyio.Event()

    async def follow_changes(changes: AsyncIterator[object]) -> None:
        nonlocal next_change
        async for _ in changes:
            next_change.set()
            next_change = anyio.Event()

    async def end_after(change: anyio.Event, child: BaseProcess) -> None:
        await change.wait()
        child.terminate()
        await anyio.sleep(patience)
        child.kill()

    async def keep_one(argument: T) -> None:
        pause = 0.0
        while True:
            child = multiprocessing.get_context("spawn").Process(target=main, args=(argument,))
            child.start()
            children.add(child)
            started_at, change = anyio.current_time(), next_change
            async with anyio.create_task_group() as ending:
                ending.start_soon(end_after, change, child)
                await _exit_of(child)
                ending.cancel_scope.cancel()
            children.discard(child)
            is_steady = anyio.current_time() - started_at > _STEADY_SECONDS
            if changes and not is_steady and not change.is_set():
                logger().warning("A worker process exited; waiting for a file to change", exit_code=child.exitcode)
                await change.wait()
            if change.is_set():
                continue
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
                if changes:  # first, so that no change is missed
                    keepers.start_soon(follow_changes, changes)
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
    while child.is_alive():
        with anyio.move_on_after(_LOOK_SECONDS):  # what it has forked may hold its sentinel open
            await anyio.wait_readable(child.sentinel)
            await anyio.sleep(0.005)
