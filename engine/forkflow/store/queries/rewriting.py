"""Replacing stored values with the same values under another encryption."""

from collections.abc import Sequence
from typing import NamedTuple

from forkflow.store.query import Store, query


class Cell(NamedTuple):
    """Where one value is stored. The other fields are the key of its row, as far as its table needs them."""

    # A column of a run or an effect, by its name. Or else checkpoint, message, overrides or schedule.
    stored_in: str
    key: int
    part: int
    name: str
    size: int


class Rewrite(NamedTuple):
    stored_in: str
    key: int
    part: int
    name: str
    old: str
    new: str


class CellText(NamedTuple):
    number: int
    text: str | None


class ProvisionalInput(NamedTuple):
    key: int
    workflow: str | None  # None if it has been deleted
    version: str | None
    size: int | None


class Salt(NamedTuple):
    root: int
    salt: str


@query
async def salt_of_tree(store: Store, *, root: int, new: str) -> str | None: ...


@query
async def salts_of_trees(store: Store, *, roots: Sequence[int]) -> list[Salt]: ...


@query
async def runs_after(store: Store, *, after: int, limit: int) -> list[int]: ...


@query
async def encrypted_cells(store: Store, *, keys: Sequence[int]) -> list[Cell]: ...


@query
async def request_cells(store: Store, *, after: int, limit: int) -> list[Cell]: ...


@query
async def schedule_cells(store: Store) -> list[Cell]: ...


@query
async def lineage_cells(store: Store, *, run: int, seq: int | None) -> list[Cell]: ...


@query
async def message_cells(store: Store, *, mailbox: int, topic: str, number: int) -> list[Cell]: ...


@query
async def note_provisional(store: Store, *, ids: Sequence[str]) -> None: ...


@query
async def provisional_inputs(store: Store, *, after: int, limit: int) -> list[ProvisionalInput]: ...


@query
async def forget_provisional(store: Store, *, runs: Sequence[int]) -> None: ...


@query
async def cell_texts(store: Store, *, cells: Sequence[Cell]) -> list[CellText]: ...


@query
async def rewrite_cells(store: Store, *, rewrites: Sequence[Rewrite]) -> int: ...


@query
async def name_at_position(store: Store, *, id: str, position: int) -> str | None: ...
