"""What one test works with: a client, workers and a clock, on a database of its own."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, suppress
from datetime import datetime
from typing import Any, Self

from forkflow.client.client import Client
from forkflow.errors import InvalidArgument, suggest
from forkflow.limits import Duration, check_moment, seconds
from forkflow.model.app import App
from forkflow.model.step import Step
from forkflow.store.database import Database
from forkflow.store.statements import DEFAULT_SCHEMA
from forkflow_workers.testing.clock import movable_clock
from forkflow_workers.testing.failures import Failure
from forkflow_workers.testing.skipping import Skipper, SkippingClient
from forkflow_workers.worker import Worker

_PATIENCE_SECONDS = 30.0


class Environment:
    """A client, workers and a clock that skips, for one test. The fixture `forkflow_env` gives one.

    Args:
        url: What the fixture `forkflow_url` gives.
        app: Start a worker of this app.

    Attributes:
        client: A client. Time is skipped while it awaits a result.

    Example:
        ```python
        async with Environment(forkflow_url, app) as env:
            handle = await env.client.start(bill("c42"))
            assert await handle.result() == "paid"
        ```
    """

    client: Client

    def __init__(self, url: str, app: App | None = None) -> None:
        self.url, self._app = url, app
        self._workers: dict[Worker, App] = {}

    async def __aenter__(self) -> Self:
        if not isinstance(self.url, str):  # None would mean the application's own database
            raise InvalidArgument("Environment takes the URL that the fixture forkflow_url gives.")
        async with AsyncExitStack() as resources:
            self._failures = await resources.enter_async_context(AsyncExitStack())
            self._clock = await resources.enter_async_context(movable_clock(self.url))
            self._skipper = Skipper(self._clock)
            resources.push_async_callback(_cancel, asyncio.create_task(self._skipper.run()))
            self.client = SkippingClient(await Database.open(self.url, DEFAULT_SCHEMA), self._skipper)
            resources.push_async_callback(self.client.close)
            resources.push_async_callback(self.stop_workers)
            if self._app is not None:
                await self.start_worker(self._app)
            self._resources = resources.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._resources.aclose()

    # Workers

    async def start_worker(self, app: App, **options: Any) -> Worker:
        """Run one more worker, such as for an `app` of another version. The `options` are those of `Worker`."""
        worker = await Worker(app, self.url, **{"grace": 0, **options}).__aenter__()
        self._workers[worker] = app
        return worker

    async def stop_workers(self) -> None:
        """Stop every worker. A step in flight is interrupted, and the next worker runs it again."""
        async with AsyncExitStack() as stopping:
            while self._workers:
                worker, _ = self._workers.popitem()
                worker.stop()
                stopping.push_async_exit(worker)

    async def deploy(self, app: App, **options: Any) -> Worker:
        """Replace the workers with one of this `app`, which takes the `options` of `Worker`.

        With the same app, that shows whether workflows survive replay.
        """
        await self.stop_workers()
        return await self.start_worker(app, **options)

    # Failures

    def fail(
        self,
        step: Step[..., Any] | str,
        error: Exception | type[Exception] | None = None,
        *,
        times: int | None = None,
        when: Callable[..., object] | None = None,
    ) -> Failure:
        """Make attempts of a step raise instead of running.

        Args:
            step: The step, or its name.
            error: An exception or its class. The default is an `InjectedError`.
            times: Fail only this many attempts. The default is all.
            when: Picks the calls to fail. It names the arguments that it wants.

        Raises:
            InvalidArgument: No running app has a step of this name, or several do.

        Example:
            ```python
            env.fail(charge, ProviderDown, times=2, when=lambda cents: cents > 100)
            ```
        """
        failure = Failure(step if isinstance(step, Step) else self._step_named(step), error, times, when)
        self._failures.callback(failure.remove)
        return failure

    # Time

    async def now(self) -> datetime:
        """The time as workflows see it."""
        return await self._clock.now()

    async def skip(self, duration: Duration, *, timeout: Duration = _PATIENCE_SECONDS) -> None:
        """Let time pass, and all that falls due in it happen in order.

        Args:
            duration: How much time.
            timeout: The longest, in real time, that the workers may stay busy at any one moment. The default is
                30 seconds.
        """
        await self._skipper.skip(seconds("The time to skip", duration, zero=True), seconds("timeout", timeout))

    async def skip_to(self, moment: datetime, *, timeout: Duration = _PATIENCE_SECONDS) -> None:
        """Let time pass until `moment`. `timeout` is as for `skip`.

        Raises:
            InvalidArgument: The moment has passed, or has no time zone.
        """
        if check_moment("The time to skip to", moment) < (now := await self.now()):
            raise InvalidArgument(f"Time only goes forward, and it is already {now.isoformat(timespec='seconds')}.")
        await self.skip(moment - now, timeout=timeout)

    async def settle(self, *, timeout: Duration = _PATIENCE_SECONDS) -> None:
        """Return once every workflow has ended or is waiting. `timeout` is as for `skip`."""
        await self.skip(0, timeout=timeout)

    def holding_time(self) -> AbstractContextManager[None]:
        """In this `with` block, awaiting a result skips no time."""
        return self._skipper.held()

    @asynccontextmanager
    async def skipping_time(self) -> AsyncIterator[None]:
        """In this `async with` block time is skipped whatever the test awaits, such as a stream or a recovery."""
        try:
            with self._skipper.waiting(None):
                yield
        finally:
            await self._skipper.finish_hop()

    def _step_named(self, name: object) -> Step[..., Any]:
        if not isinstance(name, str):
            raise InvalidArgument(f"fail takes a step or its name, not {name!r}.")
        steps = {app.steps[name] for app in self._workers.values() if name in app.steps}
        if len(steps) > 1:
            raise InvalidArgument(f"Several running versions have a step {name!r}. Pass app.steps[{name!r}] of one.")
        if not steps:
            known = [each for app in self._workers.values() for each in app.steps]
            raise InvalidArgument(f"No running app has a step {name!r}. {suggest(name, known)}")
        return steps.pop()


async def _cancel(task: "asyncio.Task[Any]") -> None:
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task
