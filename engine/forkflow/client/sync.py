"""The client with blocking calls. Type checkers read sync.pyi, which `make stubs` writes from the async classes."""

import inspect
from functools import partial
from typing import Any, Self

from forkflow.client.bridge import Bridge
from forkflow.client.client import Client
from forkflow.client.connecting import connect
from forkflow.client.handle import Handle
from forkflow.client.matches import Matches
from forkflow.client.plans import ForkPlan
from forkflow.client.queues import QueueHandle
from forkflow.client.schedules import ScheduleHandle
from forkflow.client.wrapping import blocking_class
from forkflow.recovery.handle import Recovery

SyncForkPlan = blocking_class(ForkPlan)
SyncHandle = blocking_class(Handle)
SyncMatches = blocking_class(Matches)
SyncQueueHandle = blocking_class(QueueHandle)
SyncRecovery = blocking_class(Recovery)
SyncScheduleHandle = blocking_class(ScheduleHandle)


class SyncClient(blocking_class(Client)):
    """A `Client` whose calls block. Any number of threads may share it, and it keeps working after a fork."""

    def close(self) -> None:
        """Close this process's connections. Calls that are still waiting raise InvalidArgument."""
        self._bridge.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect_sync(*args: Any, **kwargs: Any) -> SyncClient:
    """Connect as `connect` does, with its `url`, `schema`, `migrate` and `password`, and give a `SyncClient`.

    Its calls block. Handles, plans and recoveries block too, and what would be an async iterator is a plain one. Keep
    one client for the life of the process, or use it in a `with` block.

    Raises:
        DatabaseError: The database can't be reached or used.

    Example:
        ```python
        with forkflow.connect_sync() as client:
            print(client.start(bill("c42")).result())
        ```
    """
    bridge = Bridge(partial(connect, *args, **kwargs))
    return SyncClient(bridge, bridge.client)


connect_sync.__signature__ = inspect.signature(connect).replace(return_annotation=SyncClient)
