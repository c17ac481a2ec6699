"""A worker: claims workflows and runs them, for as long as its `async with` block lasts."""

import asyncio
from collections.abc import Iterable
from contextlib import AsyncExitStack, closing
from typing import Self

import anyio
from anyio.abc import TaskGroup

from forkflow.definitions.app import App
from forkflow.errors import DefinitionError, InvalidArgument
from forkflow.limits import Duration, check_integer, check_name, seconds
from forkflow.log import logger
from forkflow.replay.loop_hooks import loop_hooks
from forkflow.store.database import Database
from forkflow.store.link import Link
from forkflow.store.statements import DEFAULT_SCHEMA
from forkflow_workers.services import recoveries, schedules, upkeep
from forkflow_workers.services.inbox import Inbox
from forkflow_workers.services.lease import Abilities, Lease
from forkflow_workers.services.pool import Pool
from forkflow_workers.services.scheduler import Scheduler
from forkflow_workers.services.writer import Writer

DEFAULT_CONCURRENCY = 500
DEFAULT_LEASE = 15.0
DEFAULT_GRACE = 10.0
_RELEASE_SECONDS = 3.0


class Worker:
    """Runs up to `concurrency` of the app's workflows at once, from `queues` or else from every queue.

    If it dies, other workers take over after `lease`. When it stops, steps in flight get `grace` to finish.
    """

    def __init__(
        self,
        app: App,
        url: str | None = None,
        *,
        concurrency: int = DEFAULT_CONCURRENCY,
        queues: str | Iterable[str] | None = None,
        lease: Duration = DEFAULT_LEASE,
        grace: Duration = DEFAULT_GRACE,
        schema: str = DEFAULT_SCHEMA,
    ) -> None:
        if not isinstance(app, App):
            raise InvalidArgument(f"Worker takes a forkflow.App first, not {type(app).__name__}.")
        self._app, self._url, self._schema = app, url, schema
        self._concurrency = check_integer("concurrency", concurrency)
        self._lease_seconds = seconds("lease", lease)
        self._grace = seconds("grace", grace, zero=True)
        names = [queues] if isinstance(queues, str) else queues
        self._queues = None if names is None else [check_name("A queue's name", name) for name in names]
        if self._queues == []:
            raise InvalidArgument("queues is empty, so the worker would run nothing. Leave it out for every queue.")
        self._task: asyncio.Task[None] | None = None
        self._stop = asyncio.Event()

    async def __aenter__(self) -> Self:
        if self._task is not None:
            raise InvalidArgument("This worker is already running. Make another Worker to run two.")
        check_app(self._app)
        started: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        # The services' task group lives in a task of its own. So the body of the `async with` isn't part of
        # it: its exceptions come out as they are, and it may be entered and left from different tasks.
        self._task = asyncio.create_task(self._serve(started), name="forkflow worker")
        try:
            await asyncio.wait([self._task, started], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            self._task.cancel()
            await self._join()
            raise
        if self._task.done():
            await self._join()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.stop()
        await self._join()

    def stop(self) -> None:
        """Begin a graceful shutdown."""
        self._stop.set()

    async def wait(self) -> None:
        """Return once the worker has stopped."""
        if self._task is not None:
            await asyncio.wait([self._task])

    async def _join(self) -> None:
        task, self._task = self._task, None
        if task is not None:
            try:
                with anyio.CancelScope(shield=True):
                    await task
            finally:
                self._stop = asyncio.Event()

    async def _serve(self, started: "asyncio.Future[None]") -> None:
        async with AsyncExitStack() as resources:
            database = await Database.open(self._url, self._schema)
            resources.push_async_callback(database.close)
            await self._declare(database)
            resources.enter_context(loop_hooks())
            try:
                async with anyio.create_task_group() as tasks:
                    scheduler, pool = await self._start_services(database, tasks, resources)
                    started.set_result(None)
                    await self._stop.wait()
                    await self._shut_down(scheduler, pool)
                    tasks.cancel_scope.cancel()
            except Exception:
                logger().exception("The worker failed and has stopped")
                raise
        logger().info("Worker stopped")

    async def _declare(self, database: Database) -> None:
        for queue in self._app.queues.values():
            await database.fetch("declare_queue", declared=repr(queue.columns()), **queue.columns())
        await schedules.declare_schedules(database, list(self._app.schedules.values()))

    async def _start_services(
        self, database: Database, tasks: TaskGroup, resources: AsyncExitStack
    ) -> tuple[Scheduler, Pool]:
        def own_link() -> Link:
            return resources.enter_context(closing(Link(database.server, max(self._lease_seconds, 10))))

        app, hints = self._app, database.hints
        abilities = Abilities(app.version, list(app.workflows), list(app.steps), self._queues)
        lease = Lease(database.server, abilities, self._lease_seconds, on_loss=lambda: pool.interrupt_all())
        writer = Writer(own_link(), hints, stop=lambda token, error: pool.interrupt(token, error))
        inbox = Inbox(own_link(), hints)
        pool: Pool = Pool(app, self._concurrency, database, lease, writer, inbox, tasks)
        scheduler = Scheduler(own_link(), hints, abilities, lease, pool, writer)
        resources.callback(pool.transactions.close)
        resources.push_async_callback(lease.wait_until_given_up)

        tasks.start_soon(lease.keep)
        await lease.wait_until_valid()
        for service in (writer, inbox, pool.children, scheduler):
            tasks.start_soon(service.run)
        tasks.start_soon(upkeep.reap, database, lease)
        for chore in (upkeep.wake, upkeep.answer_doorbells, recoveries.drive, upkeep.report):
            tasks.start_soon(chore, database)
        tasks.start_soon(recoveries.rehearse_for_plans, database, app)
        if app.schedules:
            tasks.start_soon(schedules.tick, database, list(app.schedules))
        if app.retention_policy:
            tasks.start_soon(upkeep.apply_retention, database, abilities.workflows, app.retention_policy)
        logger().info(
            "Worker started",
            version=app.version,
            workflows=abilities.workflows,
            queues=self._queues,
            concurrency=self._concurrency,
        )
        return scheduler, pool

    async def _shut_down(self, scheduler: Scheduler, pool: Pool) -> None:
        logger().info("Worker stopping", running=len(pool.held), grace=self._grace)
        scheduler.drain()
        with anyio.move_on_after(self._grace):
            await scheduler.has_drained.wait()
        pool.interrupt_all()
        with anyio.move_on_after(_RELEASE_SECONDS):
            await scheduler.has_drained.wait()


def check_app(app: App) -> None:
    if not app.workflows:
        raise DefinitionError("This app has no workflows. Import the modules that declare them with @app.workflow.")
    app.check()
