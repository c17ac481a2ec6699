"""What the benchmarks need from an engine."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from benchmarks.workload import Document, Order

Ready = TypeVar("Ready")

# Each returns once its last commit is made.
Enqueue = Callable[[Sequence[Order]], Awaitable[object]]
ForkFailures = Callable[[], Awaitable[object]]
StartAndAwait = Callable[[Order], Awaitable[Document]]


class Setting(NamedTuple, Generic[Ready]):
    """One way to do a phase, and about how many workflows it takes to time it. `open(url)` is off the clock."""

    workflows: int
    open: Callable[[str], AbstractAsyncContextManager[Ready]]


def first(settings: Mapping[str, Setting[Ready]]) -> Setting[Ready]:
    return next(iter(settings.values()))


def ways(label: str, count: int, open: Any, send: Any, *connections: int) -> dict[str, Setting[Any]]:
    """A setting for each number of connections."""
    return {
        f"{label}, connections {each}": Setting(count, partial(open, send=send, connections=each))
        for each in connections
    }


class Engine(Protocol):
    __name__: str
    NAME: str
    DISTRIBUTIONS: Sequence[str]
    FORKS_IN_PLACE: bool
    HAS_LEDGER: bool

    # By label, likeliest best first. The first of each also serves untimed set-up.
    ENQUEUERS: Mapping[str, Setting[Enqueue]]
    WORKERS: Mapping[str, Setting[None]]
    FORKERS: Mapping[str, Setting[ForkFailures]]
    # These call the engine's SQL functions by hand, in place of its library.
    SQL_ENQUEUERS: Mapping[str, Setting[Enqueue]]
    SQL_FORKERS: Mapping[str, Setting[ForkFailures]]
    # These make one call for each workflow, from many tasks.
    SINGLE_ENQUEUERS: Mapping[str, Setting[Enqueue]]
    SINGLE_FORKERS: Mapping[str, Setting[ForkFailures]]
    # By column. Each runs a worker too.
    ROUND_TRIPS: Mapping[str, Setting[StartAndAwait]]

    STATUSES: Mapping[str, str]  # the engine's words for PENDING, SUCCESS and ERROR, where they differ
    COUNT_BY_STATUS_SQL: str
    ANY_UNFINISHED_SQL: str
    COUNT_CHECKPOINTS_OF_SUCCESSES_SQL: str

    async def install(self, url: str) -> None: ...

    async def read_results(self, url: str) -> list[Any]:
        """Those of the workflows that succeeded."""

    async def multiply(self, url: str, times: int) -> None:
        """Copies every workflow, with its checkpoints, under new ids. A text id gains a dot and the copy's number."""
