"""Finding, cancelling and messaging single workflows."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from forkflow.model.info import MessageInfo
from forkflow.store.query import Store, query


class EndedRun(NamedTuple):
    """A workflow that has ended or, with no status, doesn't exist."""

    id: str
    workflow: str
    version: str
    status: str | None
    result: str
    error: str | None
    failed_step: str | None
    forked_to: str | None


class Found(NamedTuple):
    key: int
    id: str
    workflow: str
    version: str


class Parent(NamedTuple):
    mailbox: int
    withdrawn_from: int | None  # the request that made it, if it is a fork that was withdrawn


class Child(NamedTuple):
    key: int
    is_live: bool
    was_asked: bool  # to stop
    as_parent: Parent


@query
async def endings(store: Store, *, ids: Sequence[str]) -> list[EndedRun]: ...


@query
async def latest(store: Store, *, id: str) -> Found | None: ...


@query
async def find(store: Store, *, ids: Sequence[str]) -> list[Found]: ...


@query
async def cancel(store: Store, *, keys: Sequence[int], withdraw: bool, by_parent: bool) -> list[Parent]: ...


@query
async def children_of(store: Store, *, parents: Collection[Parent]) -> list[Child]: ...


@query
async def send(store: Store, *, id: str, topic: str, dedupe: str, value: str) -> bool | None: ...


@query
async def unread_messages(store: Store, *, id: str, limit: int | None, fold: int | None) -> list[MessageInfo]: ...
