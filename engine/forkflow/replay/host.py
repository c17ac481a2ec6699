"""What an execution needs from the worker that runs it."""

import asyncio
from collections.abc import Awaitable, Callable, Container, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol

from anyio import CapacityLimiter

from forkflow.model.checkpoint import Checkpoint, Claim, Outcome

if TYPE_CHECKING:
    from forkflow.model.start import Start
    from forkflow.replay.execution import Execution
    from forkflow.replay.step_call import StepCall
    from forkflow.replay.waits import Waits


class Clock:
    """The database's clock, as last read. It lies between `earliest()` and `latest()`."""

    def __init__(self, monotonic: Callable[[], float]) -> None:
        self._monotonic = monotonic
        self._least_offset = self._most_offset = 0.0

    def set(self, reading: float, asked_at: float) -> None:
        self._least_offset, self._most_offset = reading - self._monotonic(), reading - asked_at

    def earliest(self) -> float:
        return self._monotonic() + self._least_offset

    def latest(self) -> float:
        return self._monotonic() + self._most_offset


class Children(Protocol):
    def spawn(self, execution: "Execution", start: "Start") -> "asyncio.Future[str]":
        """Resolves to the child's id once it exists."""

    def cancel(self, mailbox: int, id: str | None) -> "asyncio.Future[Any]":
        """Cancel a child, or for None all of them. A workflow that this parent only joined is left alone."""


class Transactions(Protocol):
    async def run(
        self,
        execution: "Execution",
        name: str,
        isolation: str,
        work: Callable[[Any], Awaitable[Checkpoint]],
    ) -> Checkpoint:
        """Commit what `work` does on a connection together with the checkpoint that it returns."""


class Observer(Protocol):
    """Telemetry. It sees what really runs, and nothing that is replayed."""

    def begin(self, execution: "Execution") -> Callable[[Outcome], Outcome]:
        """Called in the context that the workflow will run in. What it returns is called with the outcome."""

    def attempt(self, call: "StepCall") -> AbstractContextManager[object]: ...


class Host(Protocol):
    observers: Sequence[Observer]
    loop: asyncio.AbstractEventLoop
    version: str
    workflows: Container[str]
    clock: Clock
    threads: CapacityLimiter
    lingering: set["Execution"]  # idle, but not yet unloaded

    @property
    def children(self) -> Children: ...

    @property
    def transactions(self) -> Transactions: ...

    async def load(self, execution: "Execution") -> Claim:
        """The whole claim of a large workflow, once there is memory for it."""

    def write(self, run: int, token: int, checkpoint: Checkpoint, /) -> "asyncio.Future[None]":
        """Resolves on commit. Commits keep the order of these calls."""

    def is_over(self, execution: "Execution") -> None: ...

    def has_lease(self) -> bool: ...

    def regain_lease(self) -> Awaitable[None]: ...

    def has_room_to_linger(self) -> bool: ...

    def look(self, waits: "Waits") -> None:
        """Fetch the news that `waits` wants, now and whenever its run is signalled."""

    async def send(self, id: str, topic: str, stored: str, key: str) -> None: ...
