"""The services of one worker, wired together."""

from contextlib import AsyncExitStack, closing
from dataclasses import dataclass

import anyio
from anyio.abc import TaskGroup

from forkflow.model.app import App
from forkflow.model.failure_hooks import ON_FAILURE
from forkflow.store.connection import Connection
from forkflow.store.database import Database
from forkflow.store.queries.claim import Abilities
from forkflow_workers.services import long_steps, recoveries, schedules, upgrades, upkeep
from forkflow_workers.services.bookmarks import Bookmarks
from forkflow_workers.services.declarations import Declarations
from forkflow_workers.services.health import Health
from forkflow_workers.services.inbox import Inbox
from forkflow_workers.services.lease import Lease
from forkflow_workers.services.loader import Loader
from forkflow_workers.services.memory import Memory
from forkflow_workers.services.outage import failing
from forkflow_workers.services.pool import Pool
from forkflow_workers.services.scheduler import Scheduler
from forkflow_workers.services.share import RecoveryShare
from forkflow_workers.services.writer import Write, Writer, Writers

_RELEASE_SECONDS = 3.0


@dataclass(frozen=True)
class WorkerOptions:
    concurrency: int
    queues: list[str] | None
    lease: float
    grace: float
    loaded_bytes: int
    step_processes: int
    max_block: float


class Services:
    def __init__(self, app: App, database: Database, options: WorkerOptions, resources: AsyncExitStack) -> None:
        def own_connection() -> Connection:
            return resources.enter_context(closing(Connection(database.server, max(options.lease, 10))))

        def new_writer(share: RecoveryShare | None) -> Writer:
            return Writer(own_connection(), hints, lambda *refusal: self.pool.interrupt(*refusal), self._vacate, share)

        self._app, self._database, self._options = app, database, options
        # A worker that keeps to some queues still runs the hooks of the workflows that it has.
        queues = options.queues and [*options.queues, *[ON_FAILURE] * bool(app.failure_hooks.by_name)]
        verifies = [name for name, step in app.steps_by_any_name.items() if step.verifier]
        hints, abilities = (
            database.hints,
            Abilities(app.version, list(app.workflows), list(app.steps), queues, verifies),
        )
        self.lease = Lease(
            database.server, abilities, options.lease, options.max_block, on_loss=lambda: self.pool.interrupt_all()
        )
        self._abilities, self.declarations = abilities, Declarations(app, database, abilities, self.lease)
        self._share = share = RecoveryShare(options.concurrency, lambda: self.writer.live.backlog > 0)
        self.writer: Writers = Writers(new_writer, share)
        self.inbox = Inbox(own_connection(), hints)
        self.loader = Loader(database, Memory(options.loaded_bytes))
        self.pool: Pool = Pool(
            app, options.concurrency, database, self.lease, self.writer, self.inbox, self.loader, options.step_processes
        )
        self.bookmarks = Bookmarks(database, abilities)
        self.scheduler = Scheduler(
            own_connection(), hints, abilities, self.lease, self.pool, self.writer, share, self.bookmarks
        )
        self.health = Health(self.lease, self.scheduler, self.writer, self.pool.runners)
        self.lease.problems = self.health.problems
        resources.callback(self.pool.transactions.close)
        resources.callback(self.pool.runners.close)
        resources.push_async_callback(self.lease.wait_until_given_up)

    async def start(self, tasks: TaskGroup) -> None:
        app, database = self._app, self._database
        failing.set(self.health.failing)
        tasks.start_soon(self.lease.keep)
        await self.lease.wait_until_valid()
        await self.declarations.refresh()  # a queue's limits apply before anything is claimed
        tasks.start_soon(self.declarations.run)
        pool = self.pool
        for writing in self.writer.every:
            tasks.start_soon(writing.run)
        tasks.start_soon(self._share.run)
        for service in (self.inbox, pool, pool.children, pool.continuations, pool.ledger, self.scheduler):
            tasks.start_soon(service.run)
        tasks.start_soon(self.bookmarks.run)
        tasks.start_soon(upkeep.reap, database, self.lease)
        tasks.start_soon(upkeep.enforce_timeouts, database)
        tasks.start_soon(long_steps.report, database, self.pool)
        for chore in (upkeep.wake, upkeep.deliver_wakeups, upkeep.report, recoveries.drive, recoveries.settle):
            tasks.start_soon(chore, database)
        tasks.start_soon(recoveries.dry_run_for_plans, database, app)
        tasks.start_soon(schedules.tick, database, self.declarations, pool.middleware)
        tasks.start_soon(upkeep.apply_retention, database, app, self.declarations)
        for _ in range(2):  # one replays a batch while the other waits for the database
            tasks.start_soon(upgrades.take_over, database, app)
        if app.adopt:
            tasks.start_soon(upgrades.adopt, database, self._abilities)

    def _vacate(self, ended: list[Write]) -> None:
        tokens = [token for _, token, _, _, _ in ended]
        self._share.held.difference_update(tokens)
        self.writer.forget(tokens)
        self.pool.vacate(ended)

    async def shut_down(self) -> None:
        self.scheduler.drain()
        with anyio.move_on_after(self._options.grace):
            await self.scheduler.has_drained.wait()
        self.pool.interrupt_all()
        with anyio.move_on_after(_RELEASE_SECONDS):
            await self.scheduler.has_drained.wait()
