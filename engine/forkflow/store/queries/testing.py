"""The movable clock of a test's database."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from forkflow.store.query import Store, query


class Hop(NamedTuple):
    has_moved: bool
    busy_with: str | None


@query
async def database_name(store: Store) -> str: ...


@query
async def make_clock_movable(store: Store) -> None: ...


@query
async def seconds_ahead(store: Store) -> float: ...


@query
async def set_clock(store: Store, *, moment: datetime) -> None: ...


@query
async def skip_to_next_event(store: Store, *, awaited: Sequence[str], most_ahead: float | None) -> Hop: ...
