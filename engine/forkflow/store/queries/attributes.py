"""Changing a workflow's attributes."""

from typing import NamedTuple

from forkflow.store.query import Store, query


class Attributes(NamedTuple):
    attributes: str | None
    token: int | None


@query
async def lock_attributes(store: Store, *, run: int) -> Attributes | None: ...


@query
async def set_attributes(store: Store, *, run: int, attributes: str | None) -> None: ...
