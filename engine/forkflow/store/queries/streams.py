"""Published values and streams."""

from typing import NamedTuple

from forkflow.store.query import Store, query


class Page(NamedTuple):
    has_ended: bool
    rows: list[tuple[int, str, str | None]]  # each seq and value, with the seqs that it replaces as JSON


@query
async def latest_value(store: Store, *, id: str, topic: str, after: int) -> Page | None: ...


@query
async def stream_page(store: Store, *, id: str, topic: str, after: int, limit: int, bytes: int) -> Page | None: ...


@query
async def dropped_items(store: Store, *, id: str, topic: str, until: int) -> list[int]: ...
