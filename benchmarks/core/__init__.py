"""Enqueue, run, bulk fork and recover on the real billing workflow and on the plain one, beside DBOS and Absurd."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from benchmarks.core import trials
from benchmarks.engines import forkflow
from benchmarks.engines.protocol import Engine, Setting
from benchmarks.real_billing import REAL
from benchmarks.rig.bench import Bench, by_name
from benchmarks.rig.contest import SUBJECT, TO_BETTER_PEER, Entry, contest, entries
from benchmarks.rig.meter import Cost
from benchmarks.rig.tables import Ratio
from benchmarks.workload import PLAIN, Billing

RATES, RATES_BY_SQL = "Per second", "Per second, with the peers' SQL functions called by hand"
BY_SQL = " by SQL"
AT_DEFAULTS = "Default settings"
OF_PLAIN = ", plain dicts"
FOOTPRINT_ROWS = {"Run": "A workflow, from enqueue to end", "Fork": "A fork", "Recover": "A fork, run to its end"}


async def enqueue(bench: Bench) -> None:
    """Both workflows take the same two strings, so one figure stands for both."""
    await _hold(
        bench, "Enqueue", _both_ways(bench, lambda engine: (engine.ENQUEUERS, engine.SQL_ENQUEUERS), trials.enqueue)
    )


async def run(billing: Billing, bench: Bench) -> None:
    field = []
    for engine in bench.engines():
        field += entries(bench, engine, engine.WORKERS, trials.run)
    field += entries(bench, forkflow, forkflow.DEFAULT_WORKERS, trials.run, column=AT_DEFAULTS)
    await _hold(bench, "Run", field, billing)


async def fork(billing: Billing, bench: Bench) -> None:
    field = _both_ways(bench, lambda engine: (engine.FORKERS, engine.SQL_FORKERS), trials.fork)
    await _hold(bench, "Fork", field, billing)


async def recover(billing: Billing, bench: Bench) -> None:
    """With the settings that won `fork` and `run`, if those were played."""

    def entry(engine: Engine, column: str, forkers: Mapping[str, Any], workers: Mapping[str, Any]) -> Entry:
        forker, worker = (
            best
            if (best := bench.best_settings.get((_row(phase, billing), name))) in settings
            else next(iter(settings))
            for phase, name, settings in (("Fork", column, forkers), ("Run", engine.NAME, workers))
        )
        trial = partial(trials.recover, forkers[forker], workers[worker])
        return Entry(column, engine, f"{forker}; worker {worker}", bench.scaled(workers[worker].workflows), trial)

    field = [entry(engine, engine.NAME, engine.FORKERS, engine.WORKERS) for engine in bench.engines()]
    field += [entry(e, e.NAME + BY_SQL, e.SQL_FORKERS, e.WORKERS) for e in bench.engines() if e.SQL_FORKERS]
    field += [entry(forkflow, AT_DEFAULTS, forkflow.FORKERS, forkflow.DEFAULT_WORKERS)]
    await _hold(bench, "Recover", field, billing)


async def chart(bench: Bench) -> None:
    """Of the scenarios before it, if there is a peer to compare with."""
    if len(bench.options.engines) > 1 and RATES in bench.tables:
        from benchmarks.core.drawing import draw

        by_sql = bench.table(RATES_BY_SQL).rows
        rows = {phase: row | by_sql.get(phase, {}) for phase, row in bench.table(RATES).rows.items()}
        if real := {phase: row for phase, row in rows.items() if not phase.endswith(OF_PLAIN)}:
            draw(real, bench.folder / "core")


def _both_ways(
    bench: Bench, settings_of: Callable[[Engine], tuple[Mapping[str, Setting[Any]], ...]], trial: Any
) -> list[Entry]:
    return [
        entry
        for engine in bench.engines()
        for column, settings in zip((engine.NAME, engine.NAME + BY_SQL), settings_of(engine), strict=True)
        for entry in entries(bench, engine, settings, trial, column=column)
    ]


def _row(phase: str, billing: Billing) -> str:
    return phase + OF_PLAIN * (billing is PLAIN)


async def _hold(bench: Bench, phase: str, field: list[Entry], billing: Billing = REAL) -> None:
    phase = _row(phase, billing)
    field = [replace(entry, trial=partial(trials.of, billing, entry.trial)) for entry in field]
    rates = bench.table(RATES, TO_BETTER_PEER)
    by_sql = bench.table(RATES_BY_SQL, Ratio("Ratio", SUBJECT, [peer + BY_SQL for peer in TO_BETTER_PEER.to]))
    tuning = bench.table("Forkflow, per second", Ratio("Share of tuned", AT_DEFAULTS, ["Tuned"]))
    columns = {entry.column for entry in field}
    async for column, cost in contest(bench, phase, field):
        if column == AT_DEFAULTS:
            tuning.add(phase, column, cost.rate)
        elif column.endswith(BY_SQL):
            by_sql.add(phase, column, cost.rate)
        else:
            rates.add(phase, column, cost.rate)
            if phase in FOOTPRINT_ROWS:
                _add_footprint(bench, FOOTPRINT_ROWS[phase], column, cost)
        if column == SUBJECT and AT_DEFAULTS in columns:
            tuning.add(phase, "Tuned", cost.rate, quietly=True)
        if column == SUBJECT and any(each.endswith(BY_SQL) for each in columns):
            by_sql.add(phase, column, cost.rate, quietly=True)


def _add_footprint(bench: Bench, row: str, column: str, cost: Cost) -> None:
    figures = {
        "Bytes stored": cost.stored_bytes / cost.count,
        "Bytes of WAL": cost.wal_bytes / cost.count,
        "The database's CPU seconds per thousand": 1000 * cost.cpu_seconds / cost.count,
    }
    if cost.connections:
        figures["Connections of one worker process"] = cost.connections
        figures["Connections per thousand a second"] = 1000 * cost.connections / cost.rate
    for title, figure in figures.items():
        bench.table(title).add(row, column, figure, quietly=True)


SCENARIOS = (
    by_name(enqueue)
    | {phase.__name__: partial(phase, REAL) for phase in (run, fork, recover)}
    | {f"plain_{phase.__name__}": partial(phase, PLAIN) for phase in (run, fork, recover)}
    | by_name(chart)
)
