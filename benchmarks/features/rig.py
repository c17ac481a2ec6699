"""A fresh database with a client, and worker processes on demand."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Iterable
from contextlib import asynccontextmanager
from typing import Any

import asyncpg
import psutil

import forkflow
from benchmarks import database
from benchmarks.checks import require
from benchmarks.features.app import bill
from benchmarks.server import Server


class Rig:
    def __init__(self, url: str, client: forkflow.Client, sql: asyncpg.Connection) -> None:
        self.url, self.client, self.sql = url, client, sql

    @asynccontextmanager
    async def worker(self, *options: str) -> AsyncIterator[psutil.Process]:
        command = ["worker", "benchmarks.features.app:app", "--url", self.url, "--log-level", "error", *options]
        process = await asyncio.create_subprocess_exec(sys.executable, "-m", "forkflow_console", *command)
        try:
            await self.until("SELECT EXISTS (SELECT FROM forkflow.worker)")
            yield psutil.Process(process.pid)
        finally:
            process.terminate()
            await process.wait()

    async def until(self, query: str) -> None:
        async with asyncio.timeout(900):
            while not await self.sql.fetchval(query):
                await asyncio.sleep(0.1)

    async def drained(self) -> None:
        await self.until("""
            SELECT NOT EXISTS (SELECT FROM forkflow.run WHERE worker IS NOT NULL)
            AND NOT EXISTS (SELECT FROM forkflow.run WHERE status = 'PENDING' AND wake_at IS NULL AND crashes < 2)
        """)

    async def billing_rate(self, options: Iterable[dict[str, Any]]) -> float:
        """Workflows a second, from the first claim to the last commit by the database's clock."""
        calls = (bill(f"c{number}").options(**each) for number, each in enumerate(options))
        count = len(await self.client.start_many(calls))
        async with self.worker("--concurrency", "1000"):
            await self.drained()
        done, seconds = await self.sql.fetchrow("""
            SELECT count(*), date_part('epoch', max(finished_at) - min(started_at)) FROM forkflow.workflows
            WHERE workflow = 'bill' AND status = 'SUCCESS'
        """)
        require("bills that succeeded", done, count)
        return count / seconds


@asynccontextmanager
async def rig(server: Server) -> AsyncIterator[Rig]:
    fresh = server.fresh_database()
    url = await asyncio.to_thread(fresh.__enter__)
    try:
        async with forkflow.connect(url) as client, database.connect(url) as sql:
            await sql.execute("SET enable_seqscan = off; SET jit = off")  # so that watching costs next to nothing
            yield Rig(url, client, sql)
    finally:
        await asyncio.to_thread(fresh.__exit__, None, None, None)


async def timed(work: Awaitable[Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = await work
    return time.perf_counter() - began, result
