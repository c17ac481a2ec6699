"""Pages through the workflows that match a filter."""

from collections.abc import AsyncIterator

from forkflow.model.filter import Filter
from forkflow.model.info import WorkflowInfo
from forkflow.runs.matching import LAST_KEY, key_slices
from forkflow.store.database import Database
from forkflow.store.queries.read import Listed, list_page, newest_page, oldest_page

_PAGE_ROWS = 2500
_PAGE_BYTES = 16 * 2**20


async def list_workflows(
    database: Database, filter: Filter, after: int | None, limit: int | None, fold: int | None, *, newest_first: bool
) -> AsyncIterator[WorkflowInfo]:
    conditions, left = filter.conditions(), limit or LAST_KEY
    first_page, first_key = (newest_page, LAST_KEY) if newest_first else (oldest_page, 0)
    size = min(left, _PAGE_ROWS)
    rows = await first_page(
        database, where=conditions, after=after or first_key, limit=size, bytes=_PAGE_BYTES, fold=fold
    )
    for row in rows:
        yield row.info
    left -= len(rows)
    if not left or (len(rows) < size and not _is_cut_short(rows)):
        return
    async for keys in key_slices(database, conditions, size, rows[-1].run_key, newest_first=newest_first):
        while keys and left:
            rows = await list_page(database, where=conditions, keys=keys, limit=left, bytes=_PAGE_BYTES, fold=fold)
            for row in rows:
                yield row.info
            left -= len(rows)
            keys = keys[keys.index(rows[-1].run_key) + 1 :] if _is_cut_short(rows) else []
        if not left:
            return


def _is_cut_short(rows: list[Listed]) -> bool:
    return bool(rows) and rows[-1].bytes_so_far >= _PAGE_BYTES
