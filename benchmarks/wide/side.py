"""What the wide suite needs from an engine."""

from collections.abc import Awaitable, Callable, Container, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from importlib import import_module
from typing import Any, NamedTuple, Protocol, cast

from benchmarks.engines.protocol import Engine, Setting
from benchmarks.rig.meter import Cost
from benchmarks.wide.cases import Job
from benchmarks.workload import world

ENGINES = ("forkflow", "dbos")

Query = dict[str, Any]  # fields of Forkflow's Filter, the one under test first


class Finder(NamedTuple):
    """Each gives the number of matches."""

    list: Callable[[Query], Awaitable[int]]
    count: Callable[[Query], Awaitable[int]]


class Side(Protocol):
    WORKERS: Mapping[str, Setting[None]]
    FILTER_FIELDS: Container[str]

    def worker(self, setting: Setting[None], url: str, job: Job) -> AbstractAsyncContextManager[None]:
        """One that runs jobs like this one."""

    async def enqueue(self, url: str, jobs: Sequence[Job]) -> None: ...

    def blocking_starter(
        self, url: str, threads: int, joins: bool
    ) -> AbstractAsyncContextManager[Callable[[Job], object]]:
        """Gives a function that starts one job. With `joins` it does so in a SQLAlchemy transaction of its own."""

    async def results(self, url: str, jobs: Sequence[Job]) -> list[Any]: ...

    def finder(self, url: str) -> AbstractAsyncContextManager[Finder]: ...

    async def fork_failures(self, url: str) -> list[Query]:
        """Returns the queries that only then become possible. Each matches as many as had failed."""


def side_of(engine: Engine) -> Side:
    return cast(Side, import_module(f"benchmarks.wide.on_{engine.NAME.lower()}"))


async def run_jobs(engine: Engine, setting: Setting[None], url: str, jobs: Sequence[Job]) -> Cost:
    side, cost = side_of(engine), Cost(len(jobs))
    await side.enqueue(url, jobs)
    world.reset(workflows=len(jobs), last_step="end")
    await cost.time_worker(url, engine, side.worker(setting, url, jobs[0]))
    return cost
