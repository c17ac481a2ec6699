"""Runs an async client on a loop of its own, for callers that block."""

import asyncio
import inspect
import os
import threading
import weakref
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from forkflow.client.client import Client
from forkflow.errors import InvalidArgument
from forkflow.store.errands import ErrandResult, Errands, blocked_caller

_CLOSING_SECONDS = 5


class Bridge:
    """Each process gets its own thread and connections. They end with `close`, or when nothing refers to this."""

    def __init__(self, connect: Callable[[], Awaitable[Client]]) -> None:
        self._connect = connect
        self._homes: dict[int, Home] = {}  # by process id
        self._is_closed = False
        self._client: Client | None = None
        self._close_home = weakref.finalize(self, _close_home, self._homes)
        try:
            self.client: Client = self.call(lambda: self._client)
        except BaseException:
            self.close()
            raise

    def call(self, function: Callable[[], Any]) -> Any:
        """Run `function` on the loop, await the coroutine that it may return, and block until then."""
        home = self.home()

        async def run() -> Any:
            if home.client is None:
                await self._open(home)
            result = function()
            return await result if inspect.iscoroutine(result) else result

        return home.wait_for(run)

    def home(self) -> "Home":
        # Servers written in C fork without Python's hooks, and a lock may be inherited held. So neither is used.
        if self._is_closed:
            raise _closed()
        if (home := self._homes.get(pid := os.getpid())) is None:
            home = self._homes.setdefault(pid, new := Home())
            if home is new:
                home.start()
                _abandon_inherited(self._homes)
            else:
                new.loop.close()
        return home

    def close(self) -> None:
        self._is_closed = True
        self._close_home()

    async def _open(self, home: "Home") -> None:
        async with home.opening:
            if home.client is None:
                client = await self._connect()
                if first := self._client:
                    # Handles from before the fork refer to these two objects, so they take the new ones' state.
                    _keep_forever((vars(first._database), vars(first)))
                    first._database.__dict__, first.__dict__ = vars(client._database), vars(client)
                self._client, home.client = first or client, client


class Home:
    """The loop and the thread of one process."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.client: Client | None = None
        self.opening = asyncio.Lock()
        self._thread = threading.Thread(target=self._run, name="forkflow-client", daemon=True)
        self._lock = threading.RLock()  # so that no call is handed to a loop that has had its last turn
        self._is_closed = False
        self.start = self._thread.start

    def wait_for(self, run: Callable[[], Awaitable[Any]]) -> Any:
        if threading.current_thread() is self._thread:
            raise InvalidArgument("The blocking client was called from inside one of its own calls.")
        errands, context = Errands(), copy_context()
        context.run(blocked_caller.set, errands)
        tasks: list[asyncio.Task[ErrandResult[Any]]] = []

        async def outcome() -> ErrandResult[Any]:
            try:
                return ErrandResult(await run())
            except Exception as error:
                return ErrandResult(error=error)

        def begin() -> None:
            tasks.append(self.loop.create_task(outcome(), context=context))
            tasks[0].add_done_callback(lambda _: errands.finish())

        with self._lock:
            if self._is_closed:
                raise _closed()
            self.loop.call_soon_threadsafe(begin)
        try:
            errands.serve()
        except BaseException:  # such as Ctrl-C. The call may need this thread to clean up.
            self.soon(lambda: tasks[0].cancel())
            errands.serve()
            raise
        if tasks[0].cancelled():
            raise _closed()
        return tasks[0].result().unwrap()

    def soon(self, function: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self.loop.call_soon_threadsafe(function)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self.soon(self.loop.stop)
        if self._thread.is_alive() and threading.current_thread() is not self._thread:
            self._thread.join(_CLOSING_SECONDS)

    def _run(self) -> None:
        self.loop.run_forever()
        self.loop.run_until_complete(self._wind_down())
        self.loop.close()

    async def _wind_down(self) -> None:
        if self.client:
            await self.client.close()
        for task in (tasks := asyncio.all_tasks() - {asyncio.current_task()}):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self.loop.shutdown_asyncgens()


def _close_home(homes: dict[int, Home]) -> None:
    _abandon_inherited(homes)
    if home := homes.get(os.getpid()):
        home.close()


def _abandon_inherited(homes: dict[int, Home]) -> None:
    for pid in homes.copy().keys() - {os.getpid()}:
        _keep_forever(homes.pop(pid, None))


def _keep_forever(inherited: object) -> None:
    """Its sockets are still the parent's. Collecting it, even at exit, would say goodbye on them."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


def _closed() -> InvalidArgument:
    return InvalidArgument("This client is closed. Make another with `forkflow.connect_sync()`.")
