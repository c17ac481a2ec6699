"""Deletes ended workflows. The unit is a tree: a first workflow, its forks, and all their descendants."""

from collections.abc import Container
from contextlib import aclosing

from forkflow.model.filter import Filter
from forkflow.model.purged import MOST_KEPT, Purged
from forkflow.runs.matching import key_slices
from forkflow.store.connection import Connection
from forkflow.store.database import Database
from forkflow.store.queries import manage as queries
from forkflow.store.queries.continuing import continued_runs, earlier_children, forget_histories

_TREES_AT_ONCE = 500
_CONTINUED_AT_ONCE = 20
_FIELDS_WITH_DATA = ("attributes", "error", "id_prefix", "ids", "input", "key", "parent", "step_result")


async def purge(
    database: Database, filter: Filter, age: float, keep_failures: bool, only: Container[int] | None = None
) -> int:
    conditions, deleted = filter.conditions() | {"is_root": True}, 0
    async for keys in key_slices(database, conditions, _TREES_AT_ONCE):
        page = await queries.purge_candidates(database, where=conditions, keys=keys, age=age)
        if roots := [row.key for row in page if row.has_ended and (only is None or row.key in only)]:
            deleted += await _delete(database, roots, age, keep_failures, in_part=False)
        if page and page[0].is_young:
            break
    return deleted


async def erase(
    database: Database, filter: Filter, age: float, keep_failures: bool, only: Container[int] | None = None
) -> Purged:
    """Purge, remove what other records quote of deleted workflows, and say which matches stay."""

    async def erase_quotes(connection: Connection) -> None:
        await queries.keep_forks_out(connection)
        await queries.erase_overrides(connection)
        await queries.erase_filters(connection, fields=_FIELDS_WITH_DATA)

    purged, conditions = Purged(await purge(database, filter, age, keep_failures, only)), filter.conditions()
    await database.transact(erase_quotes, search=True)  # even if nothing went, since a purge may have been interrupted
    async with aclosing(key_slices(database, conditions, MOST_KEPT)) as slices:
        if keys := [key for key in await anext(slices, []) if only is None or key in only]:
            purged.kept = await queries.kept_by_purge(
                database, where=conditions, keys=keys, age=age, keep_failures=keep_failures
            )
    return purged


async def purge_histories(database: Database, workflows: list[str], age: float, keep_failures: bool) -> None:
    """Delete what workflows recorded before they last continued, and the children that they had then."""
    keys = [0]
    while keys := await continued_runs(database, workflows=workflows, after=keys[-1], limit=_CONTINUED_AT_ONCE):
        await forget_histories(database, keys=keys, age=age)
        children = [0]
        while children := await earlier_children(
            database, keys=keys, age=age, after=children[-1], limit=_TREES_AT_ONCE
        ):
            await _delete(database, children, age, keep_failures, in_part=True)


async def _delete(database: Database, roots: list[int], age: float, keep_failures: bool, *, in_part: bool) -> int:
    async def delete(connection: Connection) -> int:
        await queries.keep_forks_out(connection)
        return await queries.purge(connection, roots=roots, age=age, keep_failures=keep_failures, in_part=in_part)

    return await database.transact(delete)
