"""Pages through the workflows that match a filter."""

from collections.abc import AsyncIterator

from forkflow.model.filter import Filter
from forkflow.model.info import WorkflowInfo
from forkflow.runs.matching import key_slices
from forkflow.store.database import Database
from forkflow.store.queries.read import list_page

_PAGE_ROWS = 2500
_PAGE_BYTES = 16 * 2**20


async def list_workflows(
    database: Database, filter: Filter, after: int | None, limit: int | None, fold: int | None, *, newest_first: bool
) -> AsyncIterator[WorkflowInfo]:
    conditions, left = filter.conditions(), limit or 2**63 - 1
    async for keys in key_slices(database, conditions, min(left, _PAGE_ROWS), after, newest_first=newest_first):
        while keys and left:
            rows = await list_page(database, where=conditions, keys=keys, limit=left, bytes=_PAGE_BYTES, fold=fold)
            for row in rows:
                yield row.info
            left -= len(rows)
            keys = keys[rows[-1].number :] if rows and rows[-1].bytes_so_far >= _PAGE_BYTES else []
        if not left:
            return
