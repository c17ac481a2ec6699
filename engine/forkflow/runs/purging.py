"""Deletes ended workflows. The unit is a tree: a first workflow, its forks, and all their descendants."""

from functools import partial

from forkflow.model.filter import Filter
from forkflow.runs.matching import key_slices
from forkflow.store.connection import Connection
from forkflow.store.database import Database
from forkflow.store.queries import manage as queries

_TREES_AT_ONCE = 500


async def purge(database: Database, filter: Filter, age: float, keep_failures: bool) -> int:
    async def delete(roots: list[int], connection: Connection) -> int:
        await queries.keep_forks_out(connection)
        return await queries.purge(connection, roots=roots, age=age, keep_failures=keep_failures)

    conditions, deleted = filter.conditions() | {"is_root": True}, 0
    async for keys in key_slices(database, conditions, _TREES_AT_ONCE):
        page = await queries.purge_candidates(database, where=conditions, keys=keys, age=age)
        if roots := [row.key for row in page if row.has_ended]:
            deleted += await database.transact(partial(delete, roots))
        if page and page[0].is_young:
            break
    return deleted
