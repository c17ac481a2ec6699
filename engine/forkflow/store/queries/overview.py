"""How the whole system stands."""

from typing import NamedTuple

from forkflow.model.info import Activity, Stranded, WorkerInfo
from forkflow.model.queue import QueueLimits
from forkflow.store.query import Store, query


class StoredQueue(NamedTuple):
    limits: QueueLimits
    paused: bool
    ready: int
    running: int
    waiting: int


@query
async def queues(store: Store, *, name: str | None, count_to: int | None) -> list[StoredQueue]: ...


@query
async def stranded(store: Store, *, count_to: int | None) -> list[Stranded]: ...


@query
async def workers(store: Store) -> list[WorkerInfo]: ...


@query
async def activity(store: Store, *, count: int, minutes: int) -> list[Activity]: ...


@query
async def forget_tallies(store: Store, *, days: int) -> None: ...
