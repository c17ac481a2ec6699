"""Ending a background task of ours, in bounded time."""

import asyncio
from typing import Any

from forkflow.log import logger

_TRIES, _PAUSE_SECONDS = 20, 0.1


async def end_tasks(*tasks: "asyncio.Task[Any] | None") -> None:
    """Cancel them until they end, since a library may swallow a cancellation. One that won't end is left behind."""
    pending = {task for task in tasks if task}
    for _ in range(_TRIES):
        if not (pending := {task for task in pending if task.cancel()}):
            return
        await asyncio.wait(pending, timeout=_PAUSE_SECONDS)
    if left := [task.get_name() for task in pending if not task.done()]:
        logger().warning("Closing without tasks that ignore their cancellation", tasks=left)
