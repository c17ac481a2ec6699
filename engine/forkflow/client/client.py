"""The client, put together from its parts: reading.py, running.py, managing.py and forking.py."""

import asyncio

from forkflow.client.forking import Forker
from forkflow.client.managing import Manager


class Client(Forker, Manager):
    """Starts, reads, cancels and forks workflows. `connect` gives one.

    It works only on the event loop that connected it, and not in a workflow's own code. Any method raises
    `InvalidArgument` for a wrong argument, and `DatabaseUnavailable` if the database can't be reached.
    """

    async def close(self) -> None:
        """Close the client's connections. Leaving `async with connect()` does this."""
        self._database.check_caller()
        try:
            await asyncio.gather(self._watcher.close(), self._starts.close(), self._forks.close())
        finally:
            await self._database.close()
