"""Values and features beyond the billing workload, beside DBOS."""

from functools import partial

from benchmarks.engines.protocol import Engine, Setting
from benchmarks.rig import database
from benchmarks.rig.bench import Bench, Scenario, by_name
from benchmarks.rig.checks import require
from benchmarks.rig.contest import SUBJECT, TO_BETTER_PEER, contest, entries
from benchmarks.rig.meter import Cost
from benchmarks.wide.blocking import blocking_client
from benchmarks.wide.cases import CASES, KEYS, LEDGER, Case, Job, job_id
from benchmarks.wide.filters import filters
from benchmarks.wide.side import ENGINES, run_jobs, side_of
from benchmarks.workload import world


async def compare(case: Case, bench: Bench) -> None:
    field = []
    for engine in bench.engines(*ENGINES):
        count = case.count if engine.NAME == SUBJECT else case.count_for_dbos
        settings = {label: setting._replace(workflows=count) for label, setting in side_of(engine).WORKERS.items()}
        field += entries(bench, engine, settings, partial(_trial, case), most=2)
    async for column, cost in contest(bench, case.row, field):
        bench.table("Workflows per second", TO_BETTER_PEER).add(case.row, column, cost.rate)


async def _trial(case: Case, worker: Setting[None], engine: Engine, url: str, count: int) -> Cost:
    count += count % 2  # messages go between pairs
    jobs = [
        Job(job_id(n), case.workflow, case.value(n, 0), case.queue, f"k{n % KEYS}" if case.queue == "keyed" else None)
        for n in range(count)
    ]
    await database.fetch(url, LEDGER)
    cost = await run_jobs(engine, worker, url, jobs)

    require("step calls", world.calls["step"], count * case.steps)
    for number, result in enumerate(await side_of(engine).results(url, jobs)):
        require(f"the result of {job_id(number)}", result, case.value(number, case.revisions))
    # Engines also keep checkpoints of their own, for children and messages.
    [(checkpoints,)] = await database.fetch(url, engine.COUNT_CHECKPOINTS_OF_SUCCESSES_SQL)
    require("steps with no checkpoint", max(0, count * case.steps - checkpoints), 0)
    [(booked,)] = await database.fetch(url, "SELECT count(*) FROM ledger")
    require("rows in the ledger", booked, count * case.steps if case.workflow.startswith("bookings") else 0)
    return cost


SCENARIOS: dict[str, Scenario] = {name: partial(compare, case) for name, case in CASES.items()} | by_name(
    filters, blocking_client
)
