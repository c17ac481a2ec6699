"""Waking workflows, and fetching the news that they wait for."""

from collections.abc import Sequence
from typing import NamedTuple

from forkflow.store.queries.start import ChildId
from forkflow.store.query import Store, query


class Delivered(NamedTuple):
    delivered: int
    found: int
    woke: bool | None
    signalled: bool | None


class Woken(NamedTuple):
    woken: int
    seconds_to_next: float | None


class Signals(NamedTuple):
    key: int
    signals: int
    is_held: bool


class WantedMessages(NamedTuple):
    mailbox: int
    topic: str
    after: int
    received: str  # numbers to skip, as a multirange


class Unread(NamedTuple):
    wanted: int  # its index among those asked about
    number: int
    value: str
    sent_at: float


class EndedChild(NamedTuple):
    wanted: int
    status: str | None
    result: str | None
    error: str | None
    is_live: bool
    ended_at: float


@query
async def number_messages(store: Store, *, limit: int) -> int: ...


@query
async def deliver_wakeups(store: Store, *, limit: int) -> Delivered: ...


@query
async def wake(store: Store, *, limit: int) -> Woken: ...


@query
async def signals(store: Store, *, keys: Sequence[int]) -> list[Signals]: ...


@query
async def unread(store: Store, *, topics: Sequence[WantedMessages], receivers: int, limit: int) -> list[Unread]: ...


@query
async def children_ended(store: Store, *, children: Sequence[ChildId]) -> list[EndedChild]: ...
