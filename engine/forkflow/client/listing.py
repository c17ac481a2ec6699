"""Pages through the workflows that match a filter."""

from collections.abc import AsyncIterator
from math import inf

from forkflow.client.filter import Filter
from forkflow.client.info import WorkflowInfo, workflow_info
from forkflow.store.database import Database

_PAGE_ROWS = 2500
_PAGE_BYTES = 16 * 2**20


async def list_workflows(
    database: Database, filter: Filter, after: int | None, limit: int | None, fold: int | None, *, newest_first: bool
) -> AsyncIterator[WorkflowInfo]:
    statement, first_key = ("newest_first", 2**63 - 1) if newest_first else ("oldest_first", 0)
    conditions, after, left = filter.conditions(), after or first_key, limit or inf
    page = _PAGE_ROWS
    while page := int(min(page, left)):
        rows = await database.search(statement, conditions, after=after, page=page, bytes=_PAGE_BYTES, fold=fold)
        for row in rows:
            yield workflow_info(row)
        if not rows or (len(rows) < page and rows[-1]["bytes_so_far"] < _PAGE_BYTES):
            return
        after, left, page = rows[-1]["key"], left - len(rows), min(2 * len(rows), _PAGE_ROWS)
