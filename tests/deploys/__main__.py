import asyncio
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import asyncpg

import forkflow
from forkflow.local import temporary_database
from tests.chaos.rig import at_least, run_command
from tests.deploys.pipeline import Pipeline
from tests.support import Clock, Processes


def deploys(
    *,
    deploys: Annotated[int, at_least(2)] = 20,
    rollbacks: Annotated[int, at_least(0)] = 3,
    sleepers: Annotated[int, at_least(1)] = 10_000,
):
    """Deploy release after release under traffic, on a PostgreSQL of its own, and check what happened.

    Parameters
    ----------
    deploys
        How many rolling deploys, each with a new hash. One has an edit that doesn't fit.
    rollbacks
        How many of them are rolled back.
    sleepers
        How many workflows sleep through it all.
    """
    if rollbacks >= deploys:
        sys.exit("The last deploy stays, so there must be fewer rollbacks than deploys.")
    with temporary_database() as database, TemporaryDirectory() as folder:
        asyncio.run(play(database.url, Path(folder), deploys=deploys, rollbacks=rollbacks, sleepers=sleepers))


async def play(url, folder, **sizes):
    processes, sql = Processes(folder), await asyncpg.connect(url)
    try:
        async with forkflow.connect(url) as client:
            await Pipeline(client, url, processes, Clock(sql), say=partial(print, flush=True), **sizes).run()
    finally:
        await processes.end_all()
        await sql.close()


run_command("python -m tests.deploys", deploys)
