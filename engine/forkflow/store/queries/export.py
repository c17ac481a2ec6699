"""Exporting histories."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from forkflow.store.query import Conditions, Store, query


class Size(NamedTuple):
    key: int
    size: int


class StoredHistory(NamedTuple):
    id: str
    workflow: str
    version: str | None
    status: str
    input: str
    result: str | None
    error: str | None
    failed_step: str | None
    generation: int
    alike_since: int
    trusted_below: int
    continued: int
    fair_key: str
    first_attributes: str | None
    salt: str | None
    checkpoints: list[tuple[Any, ...]]


@query
async def export_page(store: Store, *, where: Conditions, keys: Sequence[int], limit: int) -> list[Size]: ...


@query
async def export_histories(store: Store, *, keys: Sequence[int]) -> list[StoredHistory]: ...
