"""Starts through each engine's blocking client, from the threads of a web server."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import anyio.to_thread

from benchmarks.engines.protocol import Engine
from benchmarks.rig import database
from benchmarks.rig.bench import Bench
from benchmarks.rig.checks import require
from benchmarks.rig.contest import TO_BETTER_PEER, Entry, contest
from benchmarks.rig.meter import Cost
from benchmarks.wide.cases import Job, job_id, make_document
from benchmarks.wide.side import ENGINES, side_of

STARTS = 1500
WAYS = {
    "One thread": (1, False),
    "16 threads": (16, False),
    "One thread, each start in a SQLAlchemy transaction": (1, True),
}


async def blocking_client(bench: Bench) -> None:
    for row, (threads, joins) in WAYS.items():
        trial = partial(_trial, threads, joins)
        field = [Entry(each.NAME, each, "default", bench.scaled(STARTS), trial) for each in bench.engines(*ENGINES)]
        async for column, cost in contest(bench, row, field):
            bench.table("Blocking starts per second", TO_BETTER_PEER).add(row, column, cost.rate)


async def _trial(threads: int, joins: bool, engine: Engine, url: str, count: int) -> Cost:
    first, *jobs = (Job(job_id(number), "documents", make_document(number, 0)) for number in range(count + 1))
    cost = Cost(count)
    async with side_of(engine).blocking_starter(url, threads, joins) as start:
        with ThreadPoolExecutor(threads) as pool:
            pool.submit(start, first).result()  # which connects
            await cost.time_call(url, lambda: anyio.to_thread.run_sync(lambda: list(pool.map(start, jobs))))
    require("workflows started", sum(n for _, n in await database.fetch(url, engine.COUNT_BY_STATUS_SQL)), count + 1)
    return cost
