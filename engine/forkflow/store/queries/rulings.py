"""What a fork reads from the ledger, and changes in it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from forkflow.model.cut import ChildEffect
from forkflow.store.query import Store, query


class Release(NamedTuple):
    """Of the effects of one workflow, by a fork of it or of an ancestor."""

    source: int
    fork: int
    kept: str  # the seqs whose entries stay claimed, as a multirange
    is_replaced: bool  # it is a child that the fork will spawn anew
    ruling: str | None  # on all of them


class Ruled(NamedTuple):
    source: int
    fork: int
    call: int
    seq: int
    ruling: str
    is_stopped: bool  # the ledger stopped this call, so the ruling is on the entry that was in its way


class Supplied(NamedTuple):
    fork: int
    call: int
    source_seq: int
    seq: int
    is_beyond_cut: bool


class ChildOfFork(NamedTuple):
    child: int
    fork: int


class FailedParent(NamedTuple):
    child: int
    spawn_id: int
    key: int
    id: str


@query
async def release_effects(store: Store, *, releases: Sequence[Release]) -> None: ...


@query
async def release_earlier_effects(store: Store, *, children: Sequence[ChildOfFork]) -> None: ...


@query
async def reclaim_earlier_effects(store: Store, *, children: Sequence[int]) -> None: ...


@query
async def rule_on_effects(store: Store, *, rulings: Sequence[Ruled]) -> None: ...


@query
async def supply_effects(store: Store, *, supplied: Sequence[Supplied]) -> None: ...


@query
async def reclaim_children(store: Store, *, children: Sequence[ChildOfFork]) -> None: ...


@query
async def mark_handled(store: Store, *, children: Sequence[ChildOfFork]) -> None: ...


@query
async def settle_cancelled(store: Store, *, keys: Sequence[int]) -> None: ...


@query
async def child_effects(store: Store, *, key: int) -> list[ChildEffect]: ...


@query
async def verifiable_steps(store: Store, *, workflow: str, version: str) -> list[str]: ...


@query
async def lock_children(store: Store, *, keys: Sequence[int]) -> None: ...


@query
async def failed_parents(store: Store, *, keys: Sequence[int]) -> list[FailedParent]: ...


@query
async def has_parent_acted(store: Store, *, key: int) -> bool: ...


@query
async def relative_id(store: Store, *, key: int, relation: Literal["source", "parent", "root", "latest"]) -> str: ...


@query
async def any_released(store: Store, *, keys: Sequence[int]) -> bool: ...
