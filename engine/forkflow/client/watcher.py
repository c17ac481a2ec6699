"""Waits for workflows to end: one query serves every caller who is waiting."""

import asyncio
from contextlib import suppress
from contextvars import Context
from time import monotonic

from forkflow.client.overview import report_stranded
from forkflow.errors import DatabaseUnavailable, InvalidArgument
from forkflow.store.database import Database
from forkflow.store.hints import POLL_SECONDS, Alarm, Hint
from forkflow.store.queries.client import EndedRun, endings
from forkflow.store.tasks import end_tasks

_REPORT_AFTER_SECONDS = 10.0


class Watcher:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiters: dict[str, set[asyncio.Future[EndedRun]]] = {}
        self._alarm: Alarm | None = None
        self._task: asyncio.Task[None] | None = None

    async def ending(self, id: str) -> EndedRun:
        self._database.check_caller()
        if self._alarm is None:
            self._alarm = self._database.hints.alarm(Hint.FINISHED, Hint.CANCELLED)
        waiter: asyncio.Future[EndedRun] = asyncio.get_running_loop().create_future()
        waiters = self._waiters.setdefault(id, set())
        waiters.add(waiter)
        self._alarm.set()
        if self._task is None or self._task.done():
            self._task = Context().run(asyncio.create_task, self._watch(self._alarm))
        try:
            return await waiter
        finally:
            waiters.discard(waiter)
            if not waiters and self._waiters.get(id) is waiters:
                del self._waiters[id]

    async def close(self) -> None:
        self._fail_all(InvalidArgument("The client was closed while this call was waiting for a result."))
        await end_tasks(self._task)

    async def _watch(self, alarm: Alarm) -> None:
        report_at = monotonic() + _REPORT_AFTER_SECONDS
        while self._waiters:
            alarm.clear()
            began, count = monotonic(), len(self._waiters)
            try:
                with suppress(DatabaseUnavailable):  # the workflows outlast an outage, and so does the wait
                    if await self._poll():
                        report_at = began + _REPORT_AFTER_SECONDS
                    elif began > report_at:
                        report_at = began + 30 * _REPORT_AFTER_SECONDS
                        await report_stranded(self._database)
            except Exception as error:  # or the callers would wait for ever
                self._fail_all(error)
            if count > 100:  # so that a crowd of waiters gets a small share of the database's time
                await asyncio.sleep(min(4 * (monotonic() - began), POLL_SECONDS))
            await alarm.wait_at_most(POLL_SECONDS)

    async def _poll(self) -> bool:
        rows = await endings(self._database, ids=list(self._waiters))
        for row in rows:
            for waiter in self._waiters.pop(row.id, ()):
                if not waiter.done():
                    waiter.set_result(row)
        return bool(rows)

    def _fail_all(self, error: Exception) -> None:
        for waiters in self._waiters.values():
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_exception(error)
