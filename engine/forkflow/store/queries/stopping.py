"""Asking workflows to stop, and finding those whose time is up."""

from collections.abc import Sequence
from typing import NamedTuple

from forkflow.store.queries.start import ChildId
from forkflow.store.query import Store, query


class Asked(NamedTuple):
    key: int
    mailbox: int
    has_started: bool
    is_first: bool  # it hadn't been asked before


class Overdue(NamedTuple):
    key: int
    stop_reason: str | None


class ChildToStop(NamedTuple):
    mailbox: int  # its parent's
    id: str
    as_of: float | None  # a fork of it that was made later goes on


@query
async def ask_to_stop(
    store: Store, *, keys: Sequence[int], reason: str, seconds: float, by_parent: bool
) -> list[Asked]: ...


@query
async def overdue(store: Store, *, limit: int) -> list[Overdue]: ...


@query
async def explain_cut_off(
    store: Store, *, keys: Sequence[int], status: str, error: str | None, cause: int | None
) -> None: ...


@query
async def stop_reason(store: Store, *, run: int) -> str | None: ...


@query
async def children_to_stop(store: Store, *, children: Sequence[ChildToStop]) -> list[int]: ...


@query
async def children_cleaning_up(store: Store, *, children: Sequence[ChildId]) -> list[int]: ...


@query
async def explain_cancelled_moves(
    store: Store, *, keys: Sequence[int], error: str | None, cause: int | None
) -> None: ...


@query
async def keep_cancelled(store: Store, *, keys: Sequence[int]) -> None: ...
