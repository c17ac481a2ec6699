"""A worker's questions to the ledger, and reading it."""

from collections.abc import Sequence
from typing import NamedTuple

from forkflow.model.info import EffectInfo
from forkflow.model.ledger import Entry, LedgerChange, Question, Undoable
from forkflow.store.queries.start import ChildId
from forkflow.store.query import Store, query


class AnsweredEntry(NamedTuple):
    asked: int  # the question's index
    is_match: bool
    entry: Entry


class Unreceived(NamedTuple):
    lineage: int
    call: int
    seq: int


class EarlierCall(NamedTuple):
    task: str
    digest: int | None


class ChildStanding(NamedTuple):
    wanted: int
    is_forked: bool
    doubtful_step: str | None
    doubtful_id: str | None


@query
async def ask_ledger(store: Store, *, questions: Sequence[Question]) -> list[AnsweredEntry]: ...


@query
async def release_unreceived(store: Store, *, calls: Sequence[Unreceived]) -> None: ...


@query
async def claim_effect(store: Store, *, change: LedgerChange) -> None: ...


@query
async def is_tree_busy(store: Store, *, root: int, run: int, until: float) -> bool: ...


@query
async def own_undoable(store: Store, *, lineage: int, steps: Sequence[str], after: int) -> list[Undoable]: ...


@query
async def others_undoable(store: Store, *, root: int, lineage: int, steps: Sequence[str]) -> list[Undoable]: ...


@query
async def child_containing(store: Store, *, parent: int, lineage: int) -> int | None: ...


@query
async def earlier_calls(store: Store, *, run: int) -> list[EarlierCall]: ...


@query
async def set_handled(store: Store, *, children: Sequence[ChildId], parents: Sequence[int | None]) -> None: ...


@query
async def release_children(store: Store, *, children: Sequence[ChildId]) -> None: ...


@query
async def children_standing(store: Store, *, children: Sequence[ChildId]) -> list[ChildStanding]: ...


@query
async def effects(store: Store, *, id: str, start: int, limit: int | None, fold: int | None) -> list[EffectInfo]: ...


@query
async def count_effects(store: Store, *, id: str) -> int | None: ...
