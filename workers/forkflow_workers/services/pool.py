"""The coroutines that run claimed workflows, one workflow at a time each."""

import asyncio
from collections.abc import Awaitable, Callable, Container, Sequence
from functools import partial
from time import monotonic
from typing import NoReturn

from anyio import CapacityLimiter
from anyio.abc import TaskGroup

from forkflow.client.messaging import send_message
from forkflow.definitions.app import App
from forkflow.errors import DatabaseError
from forkflow.log import logger, without_messages
from forkflow.replay.checkpoint import ERROR, Checkpoint, Claim, Outcome, failure
from forkflow.replay.execution import Execution
from forkflow.replay.host import Clock, Observer
from forkflow.status import LIVE
from forkflow.store.database import Database
from forkflow.store.hints import POLL_SECONDS, Topic
from forkflow_workers.services.children import Children
from forkflow_workers.services.inbox import Inbox
from forkflow_workers.services.lease import Lease
from forkflow_workers.services.loader import Loader
from forkflow_workers.services.outage import persist
from forkflow_workers.services.transactions import Transactions
from forkflow_workers.services.writer import Writer


class Pool:
    """Also the `Host` of its executions."""

    tasks: TaskGroup  # owns the coroutines

    def __init__(
        self, app: App, size: int, database: Database, lease: Lease, writer: Writer, inbox: Inbox, loader: Loader
    ) -> None:
        self.observers: Sequence[Observer] = ()
        self.load, self._loader = loader.load, loader
        self.version = app.version
        self.workflows: Container[str] = app.workflows
        self.clock = Clock(monotonic)
        self.children = Children(database, fence_out=self.interrupt)
        self.transactions = Transactions(database)
        self.lingering: set[Execution] = set()
        self.look = inbox.look
        self._database = database
        self.threads = CapacityLimiter(size)
        self.has_lease = lease.is_valid
        self.held: dict[int, Execution] = {}  # by token, until the outcome is committed
        self.in_bulk = 0  # how many of those are part of a recovery
        self.is_draining = False
        self.on_vacancy: Callable[[], None] = lambda: None
        self._app, self.size, self._lease, self._writer = app, size, lease, writer
        self._claimed: asyncio.Queue[Execution] = asyncio.Queue()
        self._coroutines = 0

    @property
    def free(self) -> int:
        return self.size - len(self.held)

    def submit(self, claim: Claim) -> Execution:
        execution = self.held[claim.token] = Execution(self._app.workflows[claim.workflow], claim, self)
        self.in_bulk += claim.in_bulk
        if self.is_draining:
            execution.drain()
        self._claimed.put_nowait(execution)
        if self._coroutines < len(self.held):
            self._coroutines += 1
            self.tasks.start_soon(self._work)
        return execution

    def record(self, execution: Execution, checkpoint: Checkpoint) -> "asyncio.Future[None]":
        return self._writer.write(execution.claim.key, execution.claim.token, checkpoint)

    def regain_lease(self) -> Awaitable[None]:
        return self._lease.wait_until_valid()

    def has_room_to_linger(self) -> bool:
        return len(self.lingering) < self.size // 2

    async def send(self, id: str, topic: str, stored: str, key: str) -> None:
        await persist("messages", lambda: send_message(self._database, self._database.hints, id, topic, stored, key))

    def drain(self) -> None:
        self.is_draining = True
        for execution in self.held.values():
            execution.drain()

    def interrupt(self, token: int, error: DatabaseError | None = None) -> None:
        if execution := self.held.get(token):
            execution.interrupt(error)

    def interrupt_all(self) -> None:
        for execution in self.held.values():
            execution.interrupt()

    async def _work(self) -> NoReturn:
        while True:
            await self._run(await self._claimed.get())
            self.on_vacancy()

    async def _run(self, execution: Execution) -> None:
        claim = execution.claim
        run: Callable[[], Awaitable[Outcome]] = execution.run
        for observer in self.observers:
            run = partial(observer.run, execution, run)
        try:
            outcome = await run()
        except Exception as error:
            logger().error(
                "Forkflow itself failed in a workflow", workflow_id=claim.id, exception=without_messages(error)
            )
            outcome = failure(error)
        if execution.has_timed_out:
            await self.children.cancel(claim.mailbox, None)  # first, so that a crash between the two repeats both
        await self._writer.write(claim.key, claim.token, outcome)
        del self.held[claim.token]
        self._loader.release(claim.token)
        self.in_bulk -= claim.in_bulk
        if outcome.status in LIVE:  # one that waits may have been signalled meanwhile, and makes room in its queue
            self._database.hints.announce(Topic.WORK)
        elif not claim.in_bulk:  # a recovery is polled, and its hints would delay those of live traffic
            self._database.hints.announce(Topic.FINISHED)
        if claim.is_child:
            self._database.hints.announce(Topic.DOORBELL)
        if outcome.wake_at and outcome.wake_at < self.clock.latest() + POLL_SECONDS:
            self._database.hints.announce(Topic.DELAYED)
        if outcome.status == ERROR and execution.error_type:
            # Only the type: a message may quote the user's data.
            logger().warning(
                "Workflow failed",
                workflow_id=claim.id,
                workflow=claim.workflow,
                version=self.version,
                step=outcome.failed_step,
                error=execution.error_type.__name__,
            )
