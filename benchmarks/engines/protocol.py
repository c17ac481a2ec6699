"""What the benchmark needs from an engine."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Generic, NamedTuple, Protocol, TypeVar

from benchmarks.workload import Document, Order

Ready = TypeVar("Ready")

# Each returns once its last commit is made.
Enqueue = Callable[[Sequence[Order]], Awaitable[object]]
ForkFailures = Callable[[], Awaitable[object]]


class Setting(NamedTuple, Generic[Ready]):
    """One way to do a phase. `open(url)` connects before the clock starts."""

    workflows: int
    open: Callable[[str], AbstractAsyncContextManager[Ready]]


class StoredWorkflow(NamedTuple):
    status: str  # PENDING, SUCCESS or ERROR; anything else keeps the engine's own word
    result: Document | None


class Engine(Protocol):
    DISTRIBUTION: str
    FORKS_IN_PLACE: bool

    # By label. The first of each serves `--quick` and untimed set-up.
    ENQUEUERS: Mapping[str, Setting[Enqueue]]
    WORKERS: Mapping[str, Setting[None]]
    FORKERS: Mapping[str, Setting[ForkFailures]]

    ANY_UNFINISHED_SQL: str
    COUNT_CHECKPOINTS_OF_SUCCESSES_SQL: str

    async def install(self, url: str) -> None: ...

    async def read_workflows(self, url: str) -> list[StoredWorkflow]: ...
