"""Pages through the workflows that match a filter."""

from collections.abc import AsyncIterator
from math import inf

from forkflow.client.filter import Filter
from forkflow.client.info import WorkflowInfo, workflow_info
from forkflow.limits import MAX_VALUE_BYTES
from forkflow.store.database import Database

_FIRST_PAGE = 20
_LARGEST_PAGE = 5000
_PAGE_CHARACTERS = 16 * 2**20


async def list_workflows(
    database: Database, filter: Filter, after: int | None, limit: int | None, fold: int | None, *, newest_first: bool
) -> AsyncIterator[WorkflowInfo]:
    statement, first_key = ("newest_first", 2**63 - 1) if newest_first else ("oldest_first", 0)
    conditions, after, left = filter.conditions(), after or first_key, limit or inf
    page = min(max(_FIRST_PAGE, _PAGE_CHARACTERS // (fold or MAX_VALUE_BYTES)), _LARGEST_PAGE)
    while page := int(min(page, left)):
        rows = await database.search(statement, conditions, after=after, page=page, fold=fold)
        for row in rows:
            yield workflow_info(row)
        if len(rows) < page:
            return
        # Pages grow while the values are small.
        size = sum(len(row["input"]) + len(row["result"] or "") for row in rows)
        after, left = rows[-1]["key"], left - page
        page = max(1, min(8 * page, _LARGEST_PAGE, page * _PAGE_CHARACTERS // size))
