"""What a timed phase cost: its time, and the database's disk, WAL, processor and connections."""

import asyncio
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import TypeVar

import asyncpg
import psutil

from benchmarks.engines.protocol import Engine
from benchmarks.rig import database
from benchmarks.workload import world

T = TypeVar("T")

LAST_COMMIT_POLL_SECONDS = 0.002
SLOW_POLL_SECONDS = 3

_TOTALS = """
    SELECT sum(pg_relation_size(oid))::bigint, (pg_current_wal_insert_lsn() - '0/0')::bigint
    FROM pg_class WHERE oid >= 16384  -- tables, indexes and TOAST, without the catalogs
"""
_OTHER_CONNECTIONS = """
    SELECT count(*) - 1 FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'
"""
_TOP_STATEMENTS = r"""
    SELECT total_exec_time, total_plan_time, calls, rows, shared_blks_hit + shared_blks_read, wal_bytes / 1000,
        left(regexp_replace(regexp_replace(query, '--[^\n]*', '', 'g'), '\s+', ' ', 'g'), 150)
    FROM pg_stat_statements WHERE query !~ 'pg_stat_|pg_relation_size'
    ORDER BY total_exec_time + total_plan_time DESC LIMIT 8
"""


@dataclass
class Cost:
    count: int  # of workflows
    seconds: float = 0
    stored_bytes: int = 0
    wal_bytes: int = 0
    cpu_seconds: float = 0
    connections: int = 0
    is_set_up: bool = False  # so its statements are of no interest
    latencies: list[float] = field(default_factory=list)

    @property
    def rate(self) -> float:
        return self.count / self.seconds

    @asynccontextmanager
    async def metering(self, url: str) -> AsyncIterator[asyncpg.Connection]:
        """Adds what the database spends within the block. Gives the meter's own connection."""
        async with database.connect(url) as sql, nullcontext() if self.is_set_up else top_statements(sql):
            server = psutil.Process(sql.get_server_pid()).parent()
            (stored, wal), cpu = await sql.fetchrow(_TOTALS), _cpu_seconds(server)
            yield sql
            self.cpu_seconds += _cpu_seconds(server) - cpu
            stored_now, wal_now = await sql.fetchrow(_TOTALS)
            self.stored_bytes += stored_now - stored
            self.wal_bytes += wal_now - wal

    async def time_call(self, url: str, work: Callable[[], Awaitable[object]]) -> None:
        async with self.metering(url):
            self.seconds += (await timed(work()))[0]

    async def time_worker(self, url: str, engine: Engine, worker: AbstractAsyncContextManager[None]) -> None:
        """From the worker being up to the commit of its last outcome. Reset the `world` first."""
        async with self.metering(url) as sql, worker:
            # Work that a worker does while it is still starting is on the clock too.
            started = min(time.perf_counter(), world.first_call_at)
            while True:
                # Polling any earlier would take processor time from the engine.
                with suppress(TimeoutError):
                    await asyncio.wait_for(world.all_reached_last_step.wait(), SLOW_POLL_SECONDS)
                if not await sql.fetchval(engine.ANY_UNFINISHED_SQL):
                    break
                await asyncio.sleep(LAST_COMMIT_POLL_SECONDS)
            self.seconds += time.perf_counter() - started
            self.connections = await sql.fetchval(_OTHER_CONNECTIONS)


async def timed(work: Awaitable[T]) -> tuple[float, T]:
    began = time.perf_counter()
    result = await work
    return time.perf_counter() - began, result


def median_and_p99(seconds: Sequence[float]) -> dict[str, float]:
    """In milliseconds."""
    percentiles = statistics.quantiles(seconds, n=100, method="inclusive")
    return {"Median": 1000 * percentiles[49], "p99": 1000 * percentiles[98]}


@asynccontextmanager
async def top_statements(sql: asyncpg.Connection) -> AsyncIterator[None]:
    """Prints those of the block, if the server was started with `--statements`."""
    if not await sql.fetchval("SELECT to_regclass('pg_stat_statements') IS NOT NULL"):
        yield
        return
    await sql.execute("SELECT pg_stat_statements_reset()")
    yield
    print("".join(f"{heading:>11}" for heading in ("run ms", "plan ms", "calls", "rows", "buffers", "WAL KB")))
    for *figures, text in await sql.fetch(_TOP_STATEMENTS):
        print("".join(f"{figure:11,.0f}" for figure in figures), "", text, flush=True)


def _cpu_seconds(server: psutil.Process) -> float:
    """A process that has ended is counted among its parent's times."""
    total = 0.0
    for process in (*server.children(), server):
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total
