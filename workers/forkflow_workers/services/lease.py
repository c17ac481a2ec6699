"""One lease covers all of a worker's claims. A thread renews it, so a busy event loop doesn't lose it."""

import asyncio
import os
import socket
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread
from time import monotonic

from forkflow.errors import DatabaseError
from forkflow.log import logger
from forkflow.model.checkpoint import Claim
from forkflow.store.connection import Connection
from forkflow.store.migrations import schema_version
from forkflow.store.queries import worker as queries
from forkflow.store.queries.claim import Abilities
from forkflow.store.server import Server
from forkflow.store.tasks import end_tasks
from forkflow_workers.services.outage import Outage
from forkflow_workers.services.watchdog import Watchdog


class Lease:
    """Invariant: while `is_valid`, no other worker can have taken over what was claimed under `worker`."""

    def __init__(
        self, server: Server, abilities: Abilities, seconds: float, max_block: float, on_loss: Callable[[], None]
    ) -> None:
        self.watchdog, self._max_block = Watchdog(), max_block
        self.on_blocked: Callable[[], None] = lambda: None  # called in the lease's thread, once it has been given up
        self.problems: Callable[[], list[str]] = list  # stored with each renewal
        self.seconds = seconds
        self.worker: int | None = None
        self._abilities, self._on_loss = abilities, on_loss
        self._connection = Connection(server, timeout=max(seconds / 3, 2))
        self._loop = asyncio.get_running_loop()
        self._renewed = asyncio.Event()
        self._valid_until = 0.0
        self._stop: Future[None] = Future()
        self._stopped: Future[None] = Future()

    def is_valid(self) -> bool:
        return monotonic() < self._valid_until

    async def wait_until_valid(self) -> None:
        while not self.is_valid():
            self._renewed.clear()
            await self._renewed.wait()

    async def keep(self) -> None:
        """Hold the lease until cancelled."""
        Thread(target=self._run_thread, name="forkflow lease", daemon=True).start()
        try:
            await asyncio.shield(asyncio.wrap_future(self._stopped))
        finally:
            self._stop.set_result(None)

    async def wait_until_given_up(self) -> None:
        if self._stop.done():
            await asyncio.wait([asyncio.wrap_future(self._stopped)], timeout=3)

    def _run_thread(self) -> None:
        try:
            self._stopped.set_result(asyncio.run(self._renew_until_stopped()))
        except BaseException as error:
            self._stopped.set_exception(error)

    async def _renew_until_stopped(self) -> None:
        renewing = asyncio.create_task(self._renew_forever())
        await asyncio.wait([renewing, asyncio.wrap_future(self._stop)], return_when=asyncio.FIRST_COMPLETED)
        if renewing.done():
            renewing.result()  # it ends only by failing
        await end_tasks(renewing)
        await self._give_up()
        self._connection.close()

    async def _give_up(self, culprit: Claim | None = None) -> None:
        self._valid_until = 0.0
        with suppress(DatabaseError, TimeoutError):  # then it expires by itself
            async with asyncio.timeout(2):
                if culprit:
                    await queries.blame(self._connection, run=culprit.run, token=culprit.token)
                await queries.unregister_worker(self._connection, worker=self.worker)

    async def _give_up_while_blocked(self) -> None:
        blocker = self.watchdog.blocker()
        logger().error(
            "The event loop has been blocked for too long, so this worker gives up its workflows. "
            "Move blocking code to a plain def step",
            cause=str(blocker),
            max_block=self._max_block,
        )
        await self._give_up(blocker.claim)
        self.on_blocked()
        await self._start_afresh()

    async def _renew_forever(self) -> None:
        outage = Outage("lease", min(self.seconds / 10, 1))
        while True:
            self.watchdog.look(self.seconds / 2)
            if self.watchdog.blocked_for >= self._max_block:
                await self._give_up_while_blocked()
            # The database starts the lease later than this, so ours always runs out first.
            sent_at = monotonic()
            try:
                await self._renew()
            except DatabaseError as error:
                await outage.pause(error)
                continue
            outage.end()
            self._valid_until = sent_at + self.seconds
            self._loop.call_soon_threadsafe(self._renewed.set)
            await asyncio.sleep(sent_at + self.seconds / 4 - monotonic())

    async def _renew(self) -> None:
        if self.worker and not await queries.renew_lease(
            self._connection,
            worker=self.worker,
            lease=self.seconds,
            problems=self.problems() if self.is_valid() else [],
        ):
            await self._start_afresh()
        if not self.worker:
            process = f"{socket.gethostname()}:{os.getpid()}"
            self.worker = await queries.register_worker(
                self._connection,
                abilities=self._abilities,
                lease=self.seconds,
                process=process,
                schema_version=schema_version(),
            )
            if self.worker is None:
                raise DatabaseError("The schema has been migrated past this worker's Forkflow. Upgrade Forkflow.")

    async def _start_afresh(self) -> None:
        """Returns once the event loop has dropped what was claimed."""
        self._valid_until = 0.0
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._lose(), self._loop))

    async def _lose(self) -> None:
        logger().warning("This worker's lease ran out, so other workers take over its workflows")
        self.worker = None
        self._on_loss()
