"""Connections, futures and locks belong to one event loop, and hang or break on any other."""

import asyncio

from forkflow.errors import InvalidArgument


def require_loop(own: asyncio.AbstractEventLoop) -> None:
    if asyncio.get_running_loop() is not own:
        raise InvalidArgument(
            "This client was connected on another event loop, and works only there. Connect on each loop that needs "
            "a client, or use `forkflow.connect_sync()`, which any thread may call."
        )
