"""Goes through the workflows that match a filter, a slice at a time."""

from collections.abc import AsyncGenerator, Mapping
from typing import Any

from forkflow.store.database import Database
from forkflow.store.queries.read import keys_after, keys_before

LAST_KEY = 2**63 - 1
_MOST_KEYS = 250_000


async def key_slices(
    database: Database,
    conditions: Mapping[str, Any],
    size: int,
    after: int | None = None,
    *,
    newest_first: bool = False,
) -> AsyncGenerator[list[int], None]:
    """The keys may be minutes old, so act only on those that the `still_matching` statement finds.

    With stale statistics one search can read every match, however few it returns. So each takes more than the last.
    """
    search, first_key = (keys_before, LAST_KEY) if newest_first else (keys_after, 0)
    after, most = after or first_key, size
    while True:
        (keys,) = await search(database, where=conditions, after=after, most=most)
        for start in range(0, len(keys), size):
            yield keys[start : start + size]
        if len(keys) < most:
            return
        after, most = keys[-1], min(16 * most, _MOST_KEYS)
