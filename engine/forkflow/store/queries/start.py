"""Starting workflows and children."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from forkflow.model.start import NewRun
from forkflow.store.query import Store, query


class Existing(NamedTuple):
    id: str
    workflow: str
    input: str
    has_continued: bool  # so what it was started with is gone


class Holder(NamedTuple):
    workflow: str
    dedupe: str
    holder_id: str


class Latest(NamedTuple):
    key: int
    latest: int
    id: str
    spawned_in: int
    request: int | None
    call_digest: int
    continued: int | None


class ChildId(NamedTuple):
    mailbox: int  # its parent's
    id: str | None


@query
async def start(store: Store, *, runs: Collection[NewRun]) -> int: ...


@query
async def start_new(store: Store, *, runs: Collection[NewRun]) -> None: ...


@query
async def started_as(store: Store, *, ids: Sequence[str]) -> list[Existing]: ...


@query
async def join_duplicates(store: Store, *, runs: Collection[NewRun]) -> list[Holder]: ...


@query
async def lock_runs(store: Store, *, keys: Sequence[int]) -> list[int | None]: ...


@query
async def respawn(store: Store, *, runs: Collection[NewRun]) -> None: ...


@query
async def latest_of(store: Store, *, keys: Sequence[int]) -> list[Latest]: ...


@query
async def adopt_children(store: Store, *, runs: Collection[NewRun]) -> None: ...
