"""The slots that claimed workflows run in, each as a coroutine, from the claim to the commit of the outcome."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextvars import copy_context
from functools import partial
from math import inf
from time import monotonic
from typing import Any, cast

import anyio

from forkflow.errors import DatabaseError
from forkflow.log import logger, without_messages
from forkflow.model.app import App
from forkflow.model.checkpoint import CONTINUED, ERROR, RELEASED, Claim, Outcome, failure
from forkflow.model.exposed import Exposed
from forkflow.model.failure_hooks import HookSupplies
from forkflow.model.middleware import Chain
from forkflow.model.resources import Resources
from forkflow.model.status import LIVE
from forkflow.model.workflow import Workflow
from forkflow.replay.execution import Execution
from forkflow.replay.host import Clock
from forkflow.runs.attributes import change_attributes
from forkflow.runs.messaging import send_message
from forkflow.runs.plain_secrets import encrypt_exposed
from forkflow.store.database import Database
from forkflow.store.hints import POLL_SECONDS, Hint
from forkflow.store.queries.read import get_by_key
from forkflow.store.queries.rewriting import salt_of_tree
from forkflow.store.queries.worker import is_worker_live
from forkflow.values.salts import NO_SALT, new_salt
from forkflow_workers.services.children import Children
from forkflow_workers.services.continuations import Continuations
from forkflow_workers.services.held_up import HeldUp
from forkflow_workers.services.inbox import Inbox
from forkflow_workers.services.lease import Lease
from forkflow_workers.services.ledger import Ledger
from forkflow_workers.services.loader import Loader
from forkflow_workers.services.outage import persist
from forkflow_workers.services.runners import Runners
from forkflow_workers.services.stretches import Stretch
from forkflow_workers.services.transactions import Transactions
from forkflow_workers.services.writer import Write, Writers

_UNWIND_SECONDS = 1.5


class Pool:
    """Also the `Host` of its executions."""

    def __init__(
        self,
        app: App,
        size: int,
        database: Database,
        lease: Lease,
        writer: Writers,
        inbox: Inbox,
        loader: Loader,
        step_processes: int,
    ) -> None:
        self.middleware = Chain()
        self.load, self.memory = loader.load, loader.memory
        self.loop = asyncio.get_running_loop()
        self.write = writer.write
        self.version = app.version
        self.resources = Resources(app.substitutes)
        self.resources.built_in[HookSupplies] = HookSupplies(
            lambda run: get_by_key(database, key=run, fold=None), self.resources
        )
        self.workflows: Mapping[str, Workflow[..., Any]] = app.workflows
        self.clock = Clock(monotonic)
        self.children = Children(database, fence_out=self.interrupt)
        self.continuations = Continuations(database)
        self.ledger = Ledger(database, app)
        self.transactions = Transactions(database)
        self.lingering: set[Execution] = set()
        self.look = inbox.look
        self._database = database
        self.held_up = HeldUp(size, lambda: self.on_vacancy())
        self.in_line = self.held_up.in_line
        self.runners = Runners(size, step_processes, self.held_up)
        self.has_lease = lease.is_valid
        self.held: dict[int, Execution] = {}  # by token, until the outcome is committed
        self.is_draining = False
        self.on_vacancy: Callable[[], None] = lambda: None
        self._app, self.size, self._lease, self._writer = app, size, lease, writer
        self._unconcluded = 0
        self._stretches: dict[int, Stretch] = {}  # by token, if there is middleware for workflows

    @property
    def free(self) -> int:
        return max(self.size - len(self.held) + len(self.held_up.waits), 0)

    def submit(self, claim: Claim) -> Execution:
        execution = self.held[claim.token] = Execution(self._app.workflows[claim.workflow], claim, self)
        self._unconcluded += 1
        if self.middleware.workflow:
            self._start_wrapped(execution)
        else:
            execution.start(copy_context())
        if self.is_draining:
            execution.drain()
        return execution

    def _start_wrapped(self, execution: Execution) -> None:
        try:
            stretch = self._stretches[execution.claim.token] = Stretch(self.middleware.workflow, execution)
        except Exception as refusal:
            execution.start(copy_context())
            execution.halt(refusal)  # before any of its code has run
        else:
            execution.start(stretch.context())

    def regain_lease(self) -> Awaitable[None]:
        return self._lease.wait_until_valid()

    @property
    def worker(self) -> int | None:
        return self._lease.worker

    async def is_worker_live(self, worker: int) -> bool:
        return await persist("patches", lambda: is_worker_live(self._database, worker=worker))

    def has_room_to_linger(self) -> bool:
        return len(self.lingering) < self.size // 2

    async def salt(self, root: int) -> str:
        return await persist("secrets", lambda: salt_of_tree(self._database, root=root, new=new_salt())) or NO_SALT

    async def encrypt(self, exposed: Exposed) -> None:
        await persist("secrets", lambda: encrypt_exposed(self._database, exposed))

    async def send(self, id: str, topic: str, stored: str, key: str) -> bool:
        hints = self._database.hints
        return await persist("messages", lambda: send_message(self._database, hints, id, topic, stored, key))

    async def set_attributes(self, claim: Claim, changes: str) -> str | None:
        change = partial(change_attributes, run=claim.run, token=claim.token, changes=changes)
        return await persist("attributes", lambda: self._database.transact(change))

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

    async def run(self) -> None:
        """Owns the executions' tasks: none outlives this."""
        try:
            await anyio.sleep_forever()
        finally:
            self.interrupt_all()
            with anyio.move_on_after(_UNWIND_SECONDS, shield=True):
                while self._unconcluded:
                    await asyncio.sleep(0.001)

    def is_over(self, execution: Execution) -> None:
        claim = execution.claim
        self._unconcluded -= 1
        continuing = None
        try:
            outcome = execution.conclude()
            if outcome.status == CONTINUED:
                continuing = self.continuations.add(execution, outcome.failed_step or "", outcome.result or "")
                outcome = RELEASED
            if self._stretches and (stretch := self._stretches.pop(claim.token, None)):
                outcome = stretch.end(outcome)
        except Exception as error:
            logger().error(
                "Forkflow itself failed in a workflow", workflow_id=claim.id, exception=without_messages(error)
            )
            outcome = failure(error)
        if continuing:
            continuing.add_done_callback(lambda _: self._writer.end(claim.run, claim.token, outcome))
        elif execution.failed_children:
            # Its children go first, so that a crash between the two repeats both. Those jobs end in order.
            jobs = [self.children.pass_failure_on(claim, id) for id in execution.failed_children]
            jobs[-1].add_done_callback(lambda _: self._writer.end(claim.run, claim.token, outcome))
        else:
            self._writer.end(claim.run, claim.token, outcome)

    def vacate(self, ended: list[Write]) -> None:
        """These outcomes have been committed, or refused."""
        hints = set()
        for _, token, outcome, _, _ in ended:
            execution = self.held.pop(token)
            claim = execution.claim
            if self.memory.used:
                self.memory.release(claim)
            if claim.is_child:
                hints.add(Hint.WAKEUP)
            if outcome.status in LIVE:  # one that waits may have been signalled meanwhile, and makes room in its queue
                hints.add(Hint.WORK)
                if (cast(Outcome, outcome).wake_at or inf) < self.clock.latest() + POLL_SECONDS:
                    hints.add(Hint.DELAYED)
            elif not claim.in_bulk:  # a recovery is polled, and its hints would delay those of live traffic
                hints.add(Hint.FINISHED)
            if execution.error_type and outcome.status == ERROR:
                self._log_failure(claim, cast(Outcome, outcome), execution.error_type)
        for hint in hints:
            self._database.hints.announce(hint)
        self.on_vacancy()

    def _log_failure(self, claim: Claim, outcome: Outcome, error_type: type[BaseException]) -> None:
        """Only the type: a message may quote the user's data."""
        logger().warning(
            "Workflow failed",
            workflow_id=claim.id,
            workflow=claim.workflow,
            version=self.version,
            step=outcome.failed_step,
            error=error_type.__name__,
        )
