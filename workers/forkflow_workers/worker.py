"""A worker: claims workflows and runs them, for as long as its `async with` block lasts."""

import asyncio
import os
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from typing import Self

import anyio

from forkflow.errors import DefinitionError, InvalidArgument
from forkflow.limits import Duration, check_integer, check_name, seconds
from forkflow.log import logger, without_messages
from forkflow.model.app import App
from forkflow.model.middleware import Middleware
from forkflow.model.resources import Resources
from forkflow.replay.loop_hooks import loop_hooks
from forkflow.store.database import Database
from forkflow.store.password import Password
from forkflow.store.statements import DEFAULT_SCHEMA
from forkflow.tracing import tracing
from forkflow_workers.processes.forks import protect_from_forks
from forkflow_workers.services.wiring import Services, WorkerOptions

DEFAULT_CONCURRENCY = 500
DEFAULT_LEASE = 15.0
DEFAULT_GRACE = 10.0
DEFAULT_LOADED_MIB = 128
_BLOCKED_LEASES = 6
_LEAST_MAX_BLOCK = 5.0


class Worker:
    """Runs an app's workflows for as long as its `async with` block lasts.

    Args:
        app: The app.
        url: As for `forkflow.connect`.
        concurrency: The most workflows to run at once. The default is 500.
        queues: The queues to take work from. The default is all.
        lease: If this worker dies, others take over its workflows after this long. The default is 15 seconds.
        grace: When it stops, steps in flight get this long to finish. The default is 10 seconds.
        schema: As for `forkflow.connect`.
        password: As for `forkflow.connect`.
        loaded_mib: Large workflows take turns, so that their inputs, histories and results add up to about this.
            The default is 128.
        step_processes: How many processes the steps with `process=True` share. The default is one for each core.
        max_block: If a step blocks the event loop for this long, the worker gives its workflows up. The default is six
            leases.
        metrics_port: Serve /metrics and /health on this port. 0 takes a free one.
        metrics_host: The address to serve them on.

    Raises:
        DefinitionError: On entering, if the app fails `App.check` or lacks a resource that a step asks for.
        DatabaseError: On entering, if the database can't be reached or used.

    Example:
        ```python
        async with Worker(app, concurrency=100) as worker:
            await worker.wait()
        ```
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
        password: Password = None,
        loaded_mib: int = DEFAULT_LOADED_MIB,
        step_processes: int | None = None,
        max_block: Duration | None = None,
        metrics_port: int | None = None,
        metrics_host: str = "127.0.0.1",
    ) -> None:
        if not isinstance(app, App):
            raise InvalidArgument(f"Worker takes a forkflow.App first, not {type(app).__name__}.")
        self._app, self._url, self._schema, self._password = app, url, schema, password
        self._options = WorkerOptions(
            concurrency=check_integer("concurrency", concurrency),
            queues=None if queues is None else _queue_names(queues),
            lease=seconds("lease", lease),
            grace=seconds("grace", grace, zero=True),
            loaded_bytes=check_integer("loaded_mib", loaded_mib) * 2**20,
            step_processes=(os.cpu_count() or 1)
            if step_processes is None
            else check_integer("step_processes", step_processes),
            max_block=max(_BLOCKED_LEASES * seconds("lease", lease), _LEAST_MAX_BLOCK)
            if max_block is None
            else seconds("max_block", max_block),
        )
        self.metrics_port = None if metrics_port is None else check_integer("metrics_port", metrics_port, least=0)
        self._metrics_host = check_name("metrics_host", metrics_host)
        self._task: asyncio.Task[None] | None = None
        self.on_blocked: Callable[[], None] = lambda: None  # called in another thread, after `max_block`
        self._stop = asyncio.Event()
        self._services: Services | None = None

    @property
    def is_healthy(self) -> bool:
        """Whether it has no `problems`."""
        return not self.problems

    @property
    def problems(self) -> list[str]:
        """What keeps it from working, each as a sentence that names the cause. Any thread may ask."""
        services = self._services
        return services.health.problems() if services else ["The worker isn't running."]

    async def __aenter__(self) -> Self:
        if self._task is not None:
            raise InvalidArgument("This worker is already running. Make another Worker to run two.")
        check_app(self._app)
        protect_from_forks()
        started: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        # The services' task group lives in a task of its own. So the body of the `async with` isn't part of
        # it: its exceptions come out as they are, and it may be entered and left from different tasks.
        self._task = asyncio.create_task(self._serve(started), name="forkflow worker")
        try:
            await asyncio.wait([self._task, started], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            self.stop()  # in case a lifespan swallows the cancellation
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
            database = await Database.open(self._url, self._schema, password=self._password)
            resources.push_async_callback(database.close)
            self._services = services = Services(self._app, database, self._options, resources)
            services.lease.on_blocked = self.on_blocked
            resources.callback(setattr, self, "_services", None)
            await resources.enter_async_context(services.pool.resources.open(self._app.lifespans.values()))
            _check_resources(self._app, services.pool.resources)
            services.pool.middleware.replace([*self._telemetry(services, resources), *self._app.middleware.members])
            await services.declarations.introduce()
            resources.enter_context(loop_hooks())
            try:
                async with anyio.create_task_group() as tasks:
                    await services.start(tasks)
                    self._say_started()
                    started.set_result(None)
                    await self._stop.wait()
                    logger().info("Worker stopping", running=len(services.pool.held), grace=self._options.grace)
                    await services.shut_down()
                    tasks.cancel_scope.cancel()
            except Exception as error:
                logger().error("The worker failed and has stopped", exception=without_messages(error))
                raise
        logger().info("Worker stopped")

    def _telemetry(self, services: Services, resources: AsyncExitStack) -> list[Middleware]:
        """Their libraries are imported only if they are wanted."""
        telemetry: list[Middleware] = [traces] if (traces := tracing()) else []
        if self.metrics_port is not None:
            from forkflow_workers.telemetry.endpoint import serve_endpoint
            from forkflow_workers.telemetry.metrics import Metrics

            telemetry.append(metrics := Metrics(services))
            endpoint = serve_endpoint(self._metrics_host, self.metrics_port, metrics.registry, services.health.problems)
            self.metrics_port = resources.enter_context(endpoint)
        return telemetry

    def _say_started(self) -> None:
        logger().info(
            "Worker started",
            version=self._app.version,
            workflows=list(self._app.workflows),
            queues=self._options.queues,
            concurrency=self._options.concurrency,
            metrics_port=self.metrics_port,
        )


def check_app(app: App) -> None:
    if not app.workflows:
        raise DefinitionError("This app has no workflows. Import the modules that declare them with @app.workflow.")
    app.check()


def _check_resources(app: App, resources: Resources) -> None:
    """Raise DefinitionError for an `Inject` parameter that they can't fill."""
    of_steps = [step.injection for step in app.steps.values()]
    of_verifiers = [step.verifier.injection for step in app.steps.values() if step.verifier]
    of_hooks = [hook.injection for hook in app.failure_hooks.by_name.values()]
    for injection in filter(None, (*of_steps, *of_verifiers, *of_hooks)):
        injection.check(resources.find)


def _queue_names(queues: str | Iterable[str]) -> list[str]:
    names = [check_name("A queue's name", name) for name in ([queues] if isinstance(queues, str) else queues)]
    if not names:
        raise InvalidArgument("queues is empty, so the worker would run nothing. Leave it out for every queue.")
    return names
