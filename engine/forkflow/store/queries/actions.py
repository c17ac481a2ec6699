"""The record of what operators did."""

from forkflow.model.actions import ActionInfo, NewAction
from forkflow.store.query import Store, query


@query
async def record_action(store: Store, *, action: NewAction) -> None: ...


@query
async def has_action(store: Store, *, id: str) -> bool: ...


@query
async def actions(store: Store, *, before: int, limit: int | None) -> list[ActionInfo]: ...


@query
async def actions_on(store: Store, *, kind: str, subject: str, before: int, limit: int | None) -> list[ActionInfo]: ...
