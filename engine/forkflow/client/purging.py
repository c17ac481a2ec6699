"""Deletes ended workflows. The unit is a tree: a first workflow, its forks, and all their descendants."""

from functools import partial

from forkflow.client.filter import Filter
from forkflow.store.database import Database
from forkflow.store.link import Link

_TREES_AT_ONCE = 500


async def purge(database: Database, filter: Filter, age: float, keep_failures: bool) -> int:
    async def delete(roots: list[int], link: Link) -> int:
        await link.fetch("keep_forks_out")
        count: int = (await link.fetch("purge", roots=roots, age=age, keep_failures=keep_failures))[0]["count"]
        return count

    deleted = after = 0
    while page := await database.search(
        "purge_candidates", filter.conditions(), after=after, page=_TREES_AT_ONCE, age=age
    ):
        if roots := [row["key"] for row in page if row["has_ended"]]:
            deleted += await database.transact(partial(delete, roots))
        if page[0]["is_young"]:
            break
        after = page[-1]["key"]
    return deleted
