"""Planning forks, and inserting them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from forkflow.model.checkpoint import Checkpoint
from forkflow.store.query import Store, query


class StoredRequest(NamedTuple):
    key: int
    id: str
    forked_by: str
    reason: str | None
    options: str
    overrides: str
    versions: str | None


class LiveVersions(NamedTuple):
    workflow: str
    versions: list[str]


class Group(NamedTuple):
    """Workflows that a fork would treat alike."""

    members: list[int]
    id: str  # the first one's
    workflow: str
    version: str
    status: str
    failed_step: str | None
    blame: str | None
    repeats: str | None
    is_child: bool
    is_cleaning_up: bool
    is_cleanup_unfinished: bool  # it was cancelled, and has ended
    is_handled: bool  # its parent has dealt with its failure
    doubts: list[int] | None  # for a child, the seqs of its effects in doubt
    is_branch: bool
    generation: int
    recovery: int | None
    is_withdrawn: bool
    superseded_by: int | None  # the request that made its successor


class Lane(NamedTuple):
    workflow: str
    fair_key: str


class Outline(NamedTuple):
    key: int
    checkpoints: list[tuple[Any, ...]]  # their leading fields


class LatestChild(NamedTuple):
    member: int  # its parent
    key: int
    id: str
    request: int | None
    spawn_id: int
    spawned_in: int
    call_digest: int
    workflow: str
    version: str
    needs_repair: bool
    has_failed: bool
    follows_parent: bool  # it needs repair, and is on a version that its parent has been on


class Input(NamedTuple):
    key: int
    input: str


class NewFork(NamedTuple):
    source: int
    version: str
    inherited: str
    repeats: str | None
    input: str | None


class Inserted(NamedTuple):
    sources: list[int]
    forks: list[int]


class Fork(NamedTuple):
    source: int
    key: int
    id: str
    version: str
    request: int


@query
async def create_request(
    store: Store,
    *,
    id: str,
    forked_by: str,
    reason: str | None,
    filter: str | None,
    options: str,
    overrides: str,
    sources: Sequence[int],
) -> int | None: ...


@query
async def request(store: Store, *, key: int | None) -> StoredRequest: ...


@query
async def live_versions(store: Store) -> list[LiveVersions]: ...


@query
async def lock_live(store: Store, *, members: Sequence[int]) -> None: ...


@query
async def survey(
    store: Store, *, members: Sequence[int], overridden: Sequence[str], alone_with_children: bool
) -> list[Group]: ...


@query
async def outlines(store: Store, *, keys: Sequence[int]) -> list[Outline]: ...


@query
async def latest_children(store: Store, *, members: Sequence[int]) -> list[LatestChild]: ...


@query
async def inputs(store: Store, *, keys: Sequence[int]) -> list[Input]: ...


@query
async def insert_forks(
    store: Store,
    *,
    forks: Sequence[NewFork],
    request: int,
    in_bulk: bool,
    is_held: bool,
    branch: bool,
    trust: bool,
    allow_new: str | None,
) -> Inserted: ...


@query
async def note_delays(store: Store, *, keys: Sequence[int]) -> None: ...


@query
async def hand_over_dedupe(store: Store, *, sources: Sequence[int], forks: Sequence[int]) -> None: ...


@query
async def longest_lane(store: Store, *, members: Sequence[int]) -> list[Lane]: ...


@query
async def change_settings(
    store: Store, *, keys: Sequence[int], queue: str | None, timeout: float | None, priority: int | None
) -> None: ...


@query
async def supply_results(
    store: Store, *, runs: Sequence[int], tokens: Sequence[int], checkpoints: Sequence[Checkpoint]
) -> None: ...


@query
async def forks_made_by(store: Store, *, request: str) -> list[Fork]: ...


@query
async def forks_by_key(store: Store, *, keys: Sequence[int]) -> list[Fork]: ...


@query
async def successors(store: Store, *, sources: Sequence[int]) -> list[Fork]: ...


@query
async def lock_inputs(store: Store, *, members: Sequence[int]) -> None: ...
