"""Claiming from places in the queue that were found earlier."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from forkflow.model.checkpoint import Claim
from forkflow.store.queries.claim import Abilities
from forkflow.store.queries.worker import Holding
from forkflow.store.query import Store, query


class Bookmark(NamedTuple):
    """A lane, and the place in it before which nothing was ready."""

    queue: str
    workflow: str
    version: str
    in_bulk: bool
    head_rank: int
    head_key: int


class FoundBookmarks(NamedTuple):
    bookmarks: list[tuple[Any, ...]]  # each has the fields of Bookmark
    gated_queues: list[str]
    newest_key: int
    seconds: float  # that the search took the server


@query
async def find_bookmarks(store: Store, *, abilities: Abilities, bulk_limit: int) -> FoundBookmarks: ...


@query
async def are_dead_runs_kept(store: Store, *, least: int, age: int) -> bool: ...


@query
async def claim_from_bookmarks(
    store: Store, *, worker: int, abilities: Abilities, bookmarks: Sequence[Bookmark], limit: int, bulk_limit: int
) -> list[Claim]: ...


@query
async def held_among(store: Store, *, worker: int | None, runs: Sequence[int]) -> list[Holding]: ...
