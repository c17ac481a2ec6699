"""Giving a workflow a fresh history, and deleting its earlier ones."""

from collections.abc import Sequence

from forkflow.store.query import Store, query


@query
async def continue_run(
    store: Store,
    *,
    run: int,
    token: int,
    continued: int,
    workflow: str,
    input: str,
    history_from: int,
    unread: Sequence[int],
) -> None: ...


@query
async def continued_runs(store: Store, *, workflows: Sequence[str], after: int, limit: int) -> list[int]: ...


@query
async def forget_histories(store: Store, *, keys: Sequence[int], age: float) -> None: ...


@query
async def earlier_children(store: Store, *, keys: Sequence[int], age: float, after: int, limit: int) -> list[int]: ...
