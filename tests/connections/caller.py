"""A program that makes every call with `connection=`, in a transaction of each kind, and all kinds at once."""

import asyncio
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import forkflow
from forkflow import Call
from tests.connections.libraries import AWAITED, BLOCKING, set_up_django

URL = os.environ.get("FORKFLOW_DATABASE_URL")
AWKWARD = "100% of $1, %(p1)s, :name, ' and \\ é"


class Undo(Exception):
    pass


def calls(client, kind, connection):
    """The first comes before any statement of the caller's own, when the driver may not have sent BEGIN."""
    job = Call("job", text=AWKWARD)
    yield client.start(job, id=f"{kind} one", attributes={"n": 1}, priority=-1, timeout=1e6, connection=connection)
    yield client.start(job, id=f"{kind} one", connection=connection)
    yield client.start_many((job.options(id=f"{kind} {n}", dedupe=kind) for n in ("two", "too")), connection=connection)
    yield client.send(f"{kind} one", "in", AWKWARD, connection=connection)
    yield client.send(f"{kind} three", "in", AWKWARD, start=job, connection=connection)
    yield client.cancel(f"{kind} victim", connection=connection)


def end():
    if sys.argv[1] == "roll back":
        raise Undo


def blocking(client, kind):
    with suppress(Undo), BLOCKING[kind](URL) as (connection, execute):
        list(calls(client, kind, connection))
        execute(f"INSERT INTO entry VALUES ('{kind}')")
        end()


async def awaited(client, kind):
    with suppress(Undo):
        async with AWAITED[kind](URL) as (connection, execute):
            for call in calls(client, kind, connection):
                await call
            await execute(f"INSERT INTO entry VALUES ('{kind}')")
            end()


async def main():
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2 * len(BLOCKING)))
    with forkflow.connect_sync() as blocking_client:
        async with forkflow.connect() as client:
            await asyncio.gather(
                *(asyncio.to_thread(blocking, blocking_client, kind) for kind in BLOCKING),
                *(awaited(client, kind) for kind in AWAITED),
            )


if __name__ == "__main__":
    set_up_django()
    asyncio.run(main())
