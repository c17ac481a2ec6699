"""Queues, schedules and purging."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from forkflow.model.purged import Kept
from forkflow.model.queue import QueueLimits
from forkflow.store.query import Conditions, Store, query


class StoredSchedule(NamedTuple):
    name: str
    paused: bool
    next_at: datetime
    definition: str
    now: datetime
    is_dynamic: bool
    is_declared: bool


class Candidate(NamedTuple):
    key: int
    has_ended: bool
    is_young: bool


@query
async def declare_queue(store: Store, *, limits: QueueLimits, declared: str | None) -> None: ...


@query
async def pause_queue(store: Store, *, name: str, paused: bool) -> None: ...


@query
async def lock_queue(store: Store, *, name: str) -> None: ...


@query
async def clock(store: Store) -> datetime: ...


@query
async def declare_schedule(
    store: Store, *, name: str, next_at: datetime, definition: str, is_dynamic: bool
) -> None: ...


@query
async def due_schedules(store: Store, *, names: Sequence[str]) -> list[StoredSchedule]: ...


@query
async def advance_schedule(store: Store, *, name: str, next_at: datetime) -> None: ...


@query
async def seconds_to_next_tick(store: Store, *, names: Sequence[str]) -> float | None: ...


@query
async def pause_schedule(store: Store, *, name: str, paused: bool) -> None: ...


@query
async def schedules(store: Store) -> list[StoredSchedule]: ...


@query
async def schedule(store: Store, *, name: str) -> StoredSchedule | None: ...


@query
async def delete_schedule(store: Store, *, name: str) -> None: ...


@query
async def purge_candidates(store: Store, *, where: Conditions, keys: Sequence[int], age: float) -> list[Candidate]: ...


@query
async def keep_forks_out(store: Store) -> None: ...


@query
async def keep_purges_out(store: Store) -> None: ...


@query
async def purge(store: Store, *, roots: Sequence[int], age: float, keep_failures: bool, in_part: bool) -> int: ...


@query
async def forget_recoveries(store: Store, *, age: float) -> None: ...


@query
async def kept_by_purge(
    store: Store, *, where: Conditions, keys: Sequence[int], age: float, keep_failures: bool
) -> list[Kept]: ...


@query
async def erase_overrides(store: Store) -> None: ...


@query
async def erase_filters(store: Store, *, fields: Sequence[str]) -> None: ...
