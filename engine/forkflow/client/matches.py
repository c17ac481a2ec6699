"""The workflows that matched a filter at one moment, so that what is cancelled or purged is what was looked at."""

from typing import TYPE_CHECKING

from forkflow.limits import Duration, seconds
from forkflow.model.filter import Filter
from forkflow.model.purged import Purged
from forkflow.runs.purging import erase
from forkflow.store.queries.read import keys_among

if TYPE_CHECKING:
    from forkflow.client.running import Runner

_CANCELLED_AT_ONCE = 5000


class Matches:
    """What `client.pin` found. A workflow that came to match later is left alone, and so is one that no longer does."""

    def __init__(self, client: "Runner", filter: Filter, keys: list[int]) -> None:
        self._client, self._filter, self._keys = client, filter, keys

    def __len__(self) -> int:
        return len(self._keys)

    async def cancel(self, *, force: bool = False) -> int:
        """Cancel them, with `force` as for `Client.cancel`. Returns how many were still live."""
        client, conditions, cancelled = self._client, self._filter.conditions(), 0
        for start in range(0, len(self._keys), _CANCELLED_AT_ONCE):
            keys = self._keys[start : start + _CANCELLED_AT_ONCE]
            cancelled += await client._cancel(await keys_among(client._database, where=conditions, keys=keys), force)
        return cancelled

    async def purge(self, *, older_than: Duration = 0, keep_failures: bool = True) -> Purged:
        """Delete them, with `older_than` and `keep_failures` as for `Client.purge`."""
        age = seconds("older_than", older_than, zero=True)
        return await erase(self._client._database, self._filter, age, keep_failures, only=set(self._keys))
