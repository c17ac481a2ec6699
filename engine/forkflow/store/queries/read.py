"""Reading workflows and their steps, by id or by filter."""

from collections.abc import Sequence
from typing import NamedTuple

from forkflow.model.info import StepInfo, WorkflowInfo
from forkflow.store.query import Conditions, Store, query


class Keys(NamedTuple):
    keys: list[int]


class Listed(NamedTuple):
    info: WorkflowInfo
    run_key: int
    bytes_so_far: int


@query
async def get_by_key(store: Store, *, key: int, fold: int | None) -> WorkflowInfo | None: ...


@query
async def get(store: Store, *, id: str, fold: int | None) -> WorkflowInfo | None: ...


@query
async def steps(
    store: Store, *, id: str, fold: int | None, with_fingerprints: bool, start: int, limit: int | None
) -> list[StepInfo]: ...


@query
async def count_steps(store: Store, *, id: str) -> int | None: ...


@query
async def keys_after(store: Store, *, where: Conditions, after: int, most: int) -> Keys: ...


@query
async def keys_before(store: Store, *, where: Conditions, after: int, most: int) -> Keys: ...


@query
async def keys_among(store: Store, *, where: Conditions, keys: Sequence[int]) -> list[int]: ...


@query
async def oldest_page(
    store: Store, *, where: Conditions, after: int, limit: int, bytes: int, fold: int | None
) -> list[Listed]: ...


@query
async def newest_page(
    store: Store, *, where: Conditions, after: int, limit: int, bytes: int, fold: int | None
) -> list[Listed]: ...


@query
async def list_page(
    store: Store, *, where: Conditions, keys: Sequence[int], limit: int, bytes: int, fold: int | None
) -> list[Listed]: ...


@query
async def count(store: Store, *, where: Conditions) -> int: ...


@query
async def count_up_to(store: Store, *, where: Conditions, at_most: int) -> int: ...
