"""In a worker's own process, the garbage collector goes by time and not by the count of new objects."""

import asyncio
import gc


def calm_garbage_collector() -> None:
    """By default, thousands of short-lived coroutines set off a collection every few workflows."""
    gc.freeze()
    gc.set_threshold(100_000)


def collect_every_second(seconds: int = 1) -> None:
    """Or cycles that hold large values could pile up for hours. Older generations take their turns, as usual."""
    gc.collect(2 if seconds % 100 == 0 else 1 if seconds % 10 == 0 else 0)
    asyncio.get_running_loop().call_later(1, collect_every_second, seconds + 1)
