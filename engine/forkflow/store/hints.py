"""NOTIFY, as a hint that it is worth polling now. A lost hint costs one poll interval and nothing else."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from contextvars import Context
from enum import StrEnum

import asyncpg

from forkflow.errors import DatabaseError
from forkflow.store.connection import Connection
from forkflow.store.dialer import TRANSIENT
from forkflow.store.loops import require_loop
from forkflow.store.queries.setup import notify
from forkflow.store.server import Server
from forkflow.store.tasks import end_tasks

POLL_SECONDS = 0.5
_GAP_SECONDS = 0.005  # NOTIFY takes a lock on the whole cluster, so each process spaces its own out


class Hint(StrEnum):
    WORK = "work"
    DELAYED = "delayed"
    FINISHED = "finished"
    CANCELLED = "cancelled"
    RECOVERY = "recovery"
    DRY_RUN = "dry_run"
    REAPED = "reaped"
    WAKEUP = "wakeup"
    SIGNALLED = "signalled"
    PUBLISHED = "published"
    SCHEDULES = "schedules"
    VERSIONS = "versions"
    UPGRADE = "upgrade"


class Alarm(asyncio.Event):
    async def wait_at_most(self, seconds: float) -> None:
        """Return when set or after `seconds`, and clear."""
        timer = asyncio.get_running_loop().call_later(seconds, self.set)
        try:
            await self.wait()
        finally:
            timer.cancel()
        self.clear()


class Hints:
    """Sends and hears hints, each from a task that starts when first needed and ends with `close`."""

    def __init__(self, server: Server) -> None:
        self._server, self._loop = server, asyncio.get_running_loop()
        self._connection = Connection(server, timeout=2)
        self._unsent: set[Hint] = set()
        self._alarms: defaultdict[str, set[Alarm]] = defaultdict(set)
        self._sender: asyncio.Task[None] | None = None
        self._listener: asyncio.Task[None] | None = None

    def announce(self, hint: Hint) -> None:
        """Call this after the commit."""
        self._ring(hint)
        self._unsent.add(hint)
        if self._sender is None or self._sender.done():
            self._sender = Context().run(asyncio.create_task, self._send())

    def alarm(self, *hints: Hint) -> Alarm:
        """An alarm that these hints set."""
        require_loop(self._loop)
        alarm = Alarm()
        for hint in hints:
            self._alarms[hint].add(alarm)
        if self._listener is None and not (self._server.is_pooled or self._server.is_read_only):
            self._listener = Context().run(asyncio.create_task, self._listen())
        return alarm

    def forget(self, alarm: Alarm) -> None:
        for alarms in self._alarms.values():
            alarms.discard(alarm)

    async def close(self) -> None:
        try:
            if self._sender:
                await asyncio.wait([self._sender], timeout=0.5)
        finally:
            self._connection.close()
            await end_tasks(self._sender, self._listener)

    def _ring(self, hint: str) -> None:
        for alarm in self._alarms.get(hint, ()):
            alarm.set()

    async def _send(self) -> None:
        while self._unsent:
            hints, self._unsent = list(self._unsent), set()
            with suppress(DatabaseError):
                await notify(self._connection, channel=self._server.schema, hints=hints)
            await asyncio.sleep(_GAP_SECONDS)

    async def _listen(self) -> None:
        while True:
            with suppress(DatabaseError, asyncpg.PostgresError, asyncpg.InterfaceError, *TRANSIENT):
                await self._listen_until_lost()
            await asyncio.sleep(POLL_SECONDS)

    async def _listen_until_lost(self) -> None:
        connection, lost = await self._server.connect(), asyncio.Event()
        try:
            connection.add_termination_listener(lambda _: lost.set())
            await connection.add_listener(self._server.schema, lambda _, __, ___, hint: self._ring(str(hint)))
            for hint in Hint:  # whatever was missed meanwhile
                self._ring(hint)
            await lost.wait()
        finally:
            connection.terminate()
