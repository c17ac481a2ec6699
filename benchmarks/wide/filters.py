"""Listing and counting by each field of Filter. Every query matches about a twentieth of the workflows."""

import math
from datetime import UTC, datetime
from functools import partial

from benchmarks.engines.protocol import Engine, first
from benchmarks.rig import database
from benchmarks.rig.bench import Bench
from benchmarks.rig.checks import require
from benchmarks.rig.contest import SUBJECT
from benchmarks.rig.isolation import play_alone
from benchmarks.rig.meter import timed, top_statements
from benchmarks.rig.tables import Ratio
from benchmarks.wide.cases import CHILDREN, Job, job_id, make_document
from benchmarks.wide.side import ENGINES, Finder, Query, run_jobs, side_of

WORKFLOWS, ORIGINALS, RARE = 40_000, 200, 10
SECONDS_FOR_EACH = 0.25

Timings = dict[tuple[str, str], list[float]]  # seconds, by "list" or "count" and the field


async def filters(bench: Bench) -> None:
    times = math.ceil(bench.scaled(WORKFLOWS) / ORIGINALS)
    trial = partial(_trial, bench.options.repeats, SECONDS_FOR_EACH * min(bench.options.scale, 1))
    for engine in bench.engines(*ENGINES):
        for (action, field), seconds in (await play_alone(bench, trial, engine, times)).items():
            title = f"To {action} a twentieth of {times * ORIGINALS:,}, ms"
            table = bench.table(title, Ratio("Ratio", "DBOS", [SUBJECT]))
            table.add(f"`{field}`", engine.NAME, *(1000 * each for each in seconds))


async def _trial(least_calls: int, least_seconds: float, engine: Engine, url: str, times: int) -> Timings:
    side, timings = side_of(engine), {}

    async def measure(finder: Finder, queries: list[tuple[Query, int]]) -> None:
        await database.fetch(url, "VACUUM ANALYZE")
        for query, matches in queries:
            field = next(iter(query))
            for action, find in finder._asdict().items() if field in side.FILTER_FIELDS else ():
                require(f"matches of {field}", await find(query), matches * times)  # which warms it up too
                seconds = timings[action, field] = []
                async with database.connect(url) as sql, top_statements(sql):
                    while len(seconds) < least_calls or sum(seconds) < least_seconds:
                        seconds.append((await timed(find(query)))[0])

    queries = await _populate(engine, url, times)
    async with side.finder(url) as finder:
        await measure(finder, queries)
        after_forking = [{"superseded": True}, *await side.fork_failures(url)]
        await measure(finder, [(query, RARE) for query in after_forking])
    return timings


async def _populate(engine: Engine, url: str, times: int) -> list[tuple[Query, int]]:
    """First a family, then ordinary workflows, then some rare ones that fail. Returns queries and their matches."""

    async def run(jobs: list[Job]) -> datetime:
        await run_jobs(engine, first(side_of(engine).WORKERS), url, jobs)
        return datetime.now(UTC)

    def document(number: int, country: str = "US") -> dict[str, object]:
        return make_document(number, 0) | {"country": country}

    early = await run([Job("family", "family", document(0))])
    ordinary = range(ORIGINALS - RARE - CHILDREN - 1)
    late = await run([Job(job_id(n), "documents", document(n), attributes={"tier": "basic"}) for n in ordinary])
    rare = [
        Job(f"rare-{n}", "refund", document(n, "DE"), "urgent", "acme", "v2", {"tier": "gold"}) for n in range(RARE)
    ]
    await run(rare)
    await engine.multiply(url, times)

    of_the_rare: Query = {
        "workflow": "refund",
        "status": "ERROR",
        "version": "v2",
        "queue": "urgent",
        "key": "acme",
        "ids": [f"{job.id}.{copy}" if copy else job.id for copy in range(times) for job in rare],
        "id_prefix": "rare-",
        "created_after": late,
        "finished_after": late,
        "failed_step": "decline",
        "error": "ConnectionError",
        "attributes": {"tier": "gold"},
        "input": {"value": {"country": "DE"}},
        "step_result": {"review": {"country": "DE"}},
        "unrecovered": True,
    }
    return [
        *(({field: value}, RARE) for field, value in of_the_rare.items()),
        ({"created_before": early}, CHILDREN + 1),
        ({"finished_before": early}, CHILDREN + 1),
        ({"parent": "family"}, CHILDREN),
    ]
