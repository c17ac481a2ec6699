"""Forkflow as it is deployed: a fresh database, a client, and `forkflow worker` processes on demand."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

import asyncpg
import psutil

import forkflow
from benchmarks.engines.forkflow import multiply
from benchmarks.rig import app, copying, database
from benchmarks.rig.bench import Bench
from benchmarks.rig.checks import CheckFailed, require
from benchmarks.rig.meter import timed, top_statements
from forkflow import Filter

T = TypeVar("T")

PROJECT = Path(__file__).parents[2]
FORKFLOW = ("-m", "forkflow_console")
FAILED = Filter(workflow="failing", unrecovered=True)

# The newest row is asked first, since that costs next to nothing however many dead rows a queue has.
_IS_DRAINED = """
    SELECT CASE WHEN (SELECT status NOT IN ('PENDING', 'RUNNING') FROM forkflow.run ORDER BY key DESC LIMIT 1) THEN
        NOT EXISTS (SELECT FROM forkflow.run WHERE worker IS NOT NULL)
        AND NOT EXISTS (SELECT FROM forkflow.run WHERE status = 'PENDING' AND wake_at IS NULL AND crashes < 2)
    END
"""
_OUTCOME_SINCE = """
    SELECT count(*) FILTER (WHERE status = 'SUCCESS'), date_part('epoch', max(finished_at) - min(started_at)),
        (SELECT count(*) FROM forkflow.checkpoint WHERE run > $1)
    FROM forkflow.run WHERE key > $1
"""
_RECOVER = f"""
import asyncio, sys, forkflow
from forkflow import Filter
async def main():
    async with forkflow.connect(sys.argv[1]) as client:
        await (await client.fork_many({FAILED!r})).finished()
asyncio.run(main())
"""


class Deployment:
    def __init__(self, url: str, client: forkflow.Client, sql: asyncpg.Connection) -> None:
        self.url, self.client, self.sql = url, client, sql
        self.worker_url = url
        self._worker: asyncio.subprocess.Process | None = None

    @asynccontextmanager
    async def worker(self, version: str = "default", **variables: str) -> AsyncIterator[psutil.Process]:
        """At its default settings."""
        arguments = ("worker", f"{app.__name__}:app", "--url", self.worker_url, "--log-level", "error")
        variables |= {app.VERSION_VARIABLE: version}
        async with python(*FORKFLOW, *arguments, env=os.environ | variables) as self._worker:
            await self._until("SELECT EXISTS (SELECT FROM forkflow.worker)")
            yield psutil.Process(self._worker.pid)
        self._worker = None

    @asynccontextmanager
    async def operator(self) -> AsyncIterator[asyncio.subprocess.Process]:
        """A client process that recovers the failures, and exits when they have all ended."""
        async with python("-c", _RECOVER, self.url) as process:
            yield process

    async def drained(self) -> None:
        await self._until(_IS_DRAINED)

    async def timed(self, work: Awaitable[T]) -> tuple[float, T]:
        async with top_statements(self.sql):
            return await timed(work)

    async def newest_key(self) -> int:
        return await self.sql.fetchval("SELECT coalesce(max(key), 0) FROM forkflow.run")

    async def seconds_since(self, key: int, *, count: int, steps_each: int) -> float:
        """From the first claim to the last outcome of the workflows after `key`, by the database's clock."""
        succeeded, seconds, checkpoints = await self.sql.fetchrow(_OUTCOME_SINCE, key)
        require("workflows that succeeded", succeeded, count)
        require("steps that they ran", checkpoints, count * steps_each)
        return seconds

    async def run_since(self, key: int, *, count: int, steps_each: int, **variables: str) -> float:
        async with top_statements(self.sql), self.worker(**variables):
            await self.drained()
        return await self.seconds_since(key, count=count, steps_each=steps_each)

    async def billing_rate(self, options: Iterable[dict[str, Any]], **variables: str) -> float:
        """Workflows a second, for a new worker that drains a bill for each of these sets of options."""
        before = await self.newest_key()
        calls = (app.bill(f"c{number}").options(**each) for number, each in enumerate(options))
        count = len(await self.client.start_many(calls))
        return count / await self.run_since(before, count=count, steps_each=len(app.steps), **variables)

    async def fork(self, filter: Filter, expected: int, **options: Any) -> float:
        async def fork_all() -> int:
            return (await (await self.client.fork_many(filter, **options)).enqueued()).forked

        seconds, forked = await self.timed(fork_all())
        require("forks", forked, expected)
        return seconds

    async def fail(self, count: int, *, parts: int = 1, **arguments: Any) -> None:
        """Ids start with the number of a part and a dash, and each part has `count`."""
        calls = (app.failing(n, **arguments).options(id=f"{n % parts}-{uuid4()}") for n in range(count * parts))
        await self.client.start_many(calls)
        async with self.worker():
            await self.drained()
        require("failures", await self.client.count(FAILED), count * parts)

    async def fill_with_failures(self, count: int, *, parts: int = 1, real: int = 2000, **arguments: Any) -> int:
        """In an empty database, fails about `real` and copies them. Returns how many each part has."""
        originals, times = copying.split(count, max(1, real // parts))
        await self.fail(originals, parts=parts, **arguments)
        await self.multiply(times)
        return originals * times

    async def multiply(self, times: int) -> None:
        await multiply(self.url, times)
        await self.sql.execute("CHECKPOINT")  # so that no timed phase pays for those writes

    async def _until(self, query: str) -> None:
        while not await self.sql.fetchval(query):
            if self._worker and self._worker.returncode is not None:
                raise CheckFailed(f"the worker exited with {self._worker.returncode}")
            await asyncio.sleep(0.1)


@asynccontextmanager
async def deployment(bench: Bench) -> AsyncIterator[Deployment]:
    async with bench.server.fresh_database() as url, forkflow.connect(url) as client, database.connect(url) as sql:
        await sql.execute("SET enable_seqscan = off; SET jit = off")  # so that watching costs next to nothing
        yield Deployment(url, client, sql)


@asynccontextmanager
async def python(*arguments: str, **options: Any) -> AsyncIterator[asyncio.subprocess.Process]:
    """A process that ends with the block."""
    process = await asyncio.create_subprocess_exec(sys.executable, *arguments, cwd=PROJECT, **options)
    try:
        yield process
    finally:
        if process.returncode is None:
            process.terminate()
        await process.wait()


async def peak_megabytes(*processes: psutil.Process) -> list[float]:
    """Until the first of them exits."""
    peaks = [0.0] * len(processes)
    with suppress(psutil.NoSuchProcess):
        while True:
            peaks = [max(peak, megabytes(process)) for peak, process in zip(peaks, processes, strict=True)]
            await asyncio.sleep(0.05)
    return peaks


def megabytes(process: psutil.Process) -> float:
    return process.memory_info().rss / 2**20
