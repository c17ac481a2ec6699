"""The workload as the soak's worker runs it: with retention on, and each claim timed. Only workers may import this."""

import os
from pathlib import Path
from time import perf_counter

from forkflow.store.connection import Connection
from tests.chaos.workload import app

__all__ = ["app"]

app.retention(keep=10)

_fetch = Connection.fetch


async def _timed_fetch(connection, name, /, *where, **parameters):
    began = perf_counter()
    rows = await _fetch(connection, name, *where, **parameters)
    if name in ("claim", "claim_gated"):
        with Path(os.environ["CHAOS_FOLDER"], name).open("a") as times:
            print(perf_counter() - began, file=times)
    return rows


Connection.fetch = _timed_fetch
