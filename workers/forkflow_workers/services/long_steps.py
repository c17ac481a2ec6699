"""Says which steps have been running for a while. A plain step has no checkpoint until it ends."""

import asyncio
from typing import NoReturn
from weakref import WeakSet

import orjson

from forkflow.replay.step_call import StepCall
from forkflow.store.database import Database
from forkflow.store.queries.calls import note_long_steps
from forkflow_workers.services.outage import repeat
from forkflow_workers.services.pool import Pool

_SECONDS = 2.0
_MOST_NAMES = 20


async def report(database: Database, pool: Pool) -> NoReturn:
    """It writes only when the answer changes, so a worker whose steps are quick never does."""
    seen: WeakSet[StepCall] = WeakSet()
    reported: dict[str, list[str]] = {}

    async def turn() -> None:
        nonlocal seen, reported
        await asyncio.sleep(_SECONDS)
        earlier, seen, names = seen, WeakSet(), {}
        for execution in pool.held.values():
            calls = [call for call in execution.calls_under_way() if call.is_attempting] if execution.is_open else []
            seen.update(calls)
            if long := sorted({call.operation.name for call in calls if call in earlier}):
                names[str(execution.claim.run)] = long[:_MOST_NAMES]
        if names != reported:
            await note_long_steps(database, worker=pool.worker, steps=orjson.dumps(names).decode())
            reported = names

    await repeat("long steps", turn)
