"""Runs plain functions in threads, with few switches between them and the event loop.

A switch costs more than a quick step does. So one thread works through all the jobs that are waiting, and the loop is
woken once for all that have ended. Before a thread begins a job, it makes sure that another is on its way for the rest.
That one gets its turn as soon as the first blocks, so no job waits for a slow one.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context, ContextVar, copy_context
from threading import Lock, Thread
from time import monotonic
from typing import Any

_IDLE_SECONDS = 10.0
_START_AGAIN_SECONDS = 0.1

_running: ContextVar["Job | _Wait | None"] = ContextVar("forkflow_job", default=None)


def heartbeat() -> None:
    """Stop a plain `def` step if nobody waits for its result any more.

    Python can't stop a thread, so call this between the parts of a long step. It is cheap, and does nothing in an
    `async def` step, a process step or outside a step.

    Raises:
        asyncio.CancelledError: The step has timed out or was cancelled, or its worker has given the workflow up.

    Example:
        for page in pages:
            forkflow.heartbeat()
            render(page)
    """
    if (job := _running.get()) and job.is_abandoned:
        raise asyncio.CancelledError


class _Wait:
    is_abandoned = False


@contextmanager
def waiting_for_thread() -> Iterator[None]:
    """For a thread that isn't one of ours, and that is given this context. Its heartbeat fails after the block."""
    token = _running.set(wait := _Wait())
    try:
        yield
    finally:
        wait.is_abandoned = True
        _running.reset(token)


class Job:
    """One call of a function, in its caller's context."""

    is_done = is_abandoned = False
    _began: float | None = None
    _returned: Any = None
    _error: BaseException | None = None

    def __init__(self, work: Callable[[], Any], ended: "asyncio.Future[None]") -> None:
        self._work: Callable[[], Any] | None = work
        self._context, self.ended = copy_context(), ended

    async def wait(self, timeout: float) -> bool:
        """Whether it ended in time. The time counts from when a thread began it."""
        left = timeout
        while not self.is_done and left > 0:
            await asyncio.wait([self.ended], timeout=left)
            left = timeout if self._began is None else self._began + timeout - monotonic()
        return self.is_done

    def abandon(self) -> "asyncio.Future[None]":
        """Nobody wants its result. Returns what resolves when its thread is done with it."""
        self.is_abandoned = True
        if self.ended.cancelled():  # with the task that awaited it
            self.ended = self.ended.get_loop().create_future()
            if self.is_done:
                self.ended.set_result(None)
        return self.ended

    def take_result(self) -> Any:
        returned, error, self._returned, self._error = self._returned, self._error, None, None
        if error is None:
            return returned
        context = error.__context__
        try:
            raise error
        finally:
            if context is not None:  # evidence of doubt, which `raise` replaces with what the workflow is handling
                object.__setattr__(error, "__context__", context)
            del error, context

    def run(self) -> None:
        self._context.run(self._call)
        del self._context  # it refers back here
        self._work, self.is_done = None, True

    def _call(self) -> None:
        _running.set(self)
        try:
            if self._work and not self.is_abandoned:
                self._began = monotonic()
                self._returned = self._work()
        except BaseException as error:
            self._error = error


class Threads:
    """Starts as many as are needed. They are daemons, so one that hangs doesn't keep the process alive."""

    def __init__(self) -> None:
        self.refusal: str | None = None  # why the system won't start another, while jobs wait for that
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[Job] = deque()
        self._done: deque[Job] = deque()
        self._idle: list[Lock] = []  # a thread sleeps until its lock is released
        self._lock = Lock()
        self._is_one_coming = self._is_loop_told = self._is_closed = False

    def start(self, work: Callable[[], Any]) -> Job:
        self._waiting.append(job := Job(work, self._loop.create_future()))
        if not self._is_one_coming:
            self._call_another()
        return job

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            while self._idle:
                self._idle.pop().release()

    def _call_another(self) -> None:
        with self._lock:
            if self._is_one_coming or not self._waiting:
                return
            self._is_one_coming = True
            if self._idle:
                self._idle.pop().release()
                return
        if not self._add_thread():
            self._tell_loop(self._loop.call_later, _START_AGAIN_SECONDS, self._call_again)

    def _add_thread(self) -> bool:
        try:
            Thread(target=self._serve, name="forkflow step", daemon=True).start()
        except RuntimeError as error:
            self.refusal = str(error)
            return False
        return True

    def _call_again(self) -> None:
        self._is_one_coming, self.refusal = False, self.refusal if self._waiting else None
        self._call_another()

    def _serve(self) -> None:
        bell = Lock()
        bell.acquire()
        while True:
            self._is_one_coming = False
            while self._run_next():
                pass
            if not self._sleep(bell):
                return

    def _run_next(self) -> bool:
        try:
            job = self._waiting.popleft()
        except IndexError:
            return False
        if not self._waiting:
            self.refusal = None
        elif not self._is_one_coming:
            self._call_another()
        job.run()
        self._done.append(job)
        if not self._is_loop_told:
            self._is_loop_told = True
            self._tell_loop(self._deliver)
        return True

    def _sleep(self, bell: Lock) -> bool:
        """Returns whether there may be more work."""
        with self._lock:
            if self._is_closed:
                return False
            self._idle.append(bell)
        if bell.acquire(timeout=_IDLE_SECONDS):
            return True
        with self._lock:
            if bell in self._idle:
                self._idle.remove(bell)
                return False
        return bell.acquire()

    def _tell_loop(self, callback: Callable[..., object], *args: object) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(callback, *args, context=Context())

    def _deliver(self) -> None:
        self._is_loop_told = False
        while self._done:
            if not (ended := self._done.popleft().ended).done():
                ended.set_result(None)


class KeptThreads(Threads):
    """Each job is promised a thread first. An effect that waited for one after its start marker could end in doubt."""

    def __init__(self) -> None:
        super().__init__()
        self._count = self._promised = 0
        self._line = asyncio.Lock()

    async def reserve(self) -> None:
        """Return once a thread is kept for one call of `start`. If there is to be none, call `give_back`."""
        if not self._line.locked() and self._promise():
            return
        async with self._line:
            try:
                while not self._promise():
                    if not self._add_thread():
                        await asyncio.sleep(_START_AGAIN_SECONDS)
            finally:
                self.refusal = None

    def give_back(self) -> None:
        with self._lock:
            self._promised -= 1

    def _promise(self) -> bool:
        with self._lock:
            has_spare = self._count > self._promised
            self._promised += has_spare
            return has_spare

    def _add_thread(self) -> bool:
        has_started = super()._add_thread()
        with self._lock:
            self._count += has_started
        return has_started

    def _run_next(self) -> bool:
        if has_run := super()._run_next():
            self.give_back()
        return has_run

    def _sleep(self, bell: Lock) -> bool:
        if super()._sleep(bell):
            return True
        with self._lock:
            may_end = self._is_closed or self._count > self._promised
            self._count -= may_end
            return not may_end
