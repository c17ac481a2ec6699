"""Measure Forkflow, alone and beside DBOS and Absurd. Each suite starts a PostgreSQL of its own."""

import argparse
import asyncio
import math
import signal
import sys
import traceback
from datetime import datetime
from pathlib import Path

import uvloop

from benchmarks import console, core, engines, features, growth, incident, latency, wide
from benchmarks.rig import environment, isolation, tables
from benchmarks.rig.bench import Bench, Options, Scenario
from benchmarks.rig.checks import CheckFailed
from benchmarks.rig.server import temporary_server

SCENARIO_SECONDS = 1800  # one that hangs fails after this, and the rest go on
SUITES: dict[str, dict[str, Scenario]] = {
    suite.__name__.rpartition(".")[2]: suite.SCENARIOS
    for suite in (core, latency, growth, wide, console, features, incident)
}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="scenarios:\n" + "\n".join(f"  {suite}: {' '.join(names)}" for suite, names in SUITES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="suite", help=f"any of {', '.join(SUITES)} (default: core)")
    add("--only", nargs="+", metavar="NAME", help="run just these scenarios")
    add("--engines", nargs="+", choices=engines.NAMES, default=engines.NAMES)
    add("--scale", type=float, default=1.0, metavar="X", help="multiplies every count (default: 1)")
    add("--repeats", type=int, default=3, metavar="N", help="runs behind each figure (default: 3)")
    add("--settings", type=int, metavar="N", help="how many of each engine's settings to try (default: all in core)")
    add("--statements", action="store_true", help="print each timed phase's top statements, which slows it a little")
    add("--out", type=Path, metavar="FOLDER", help="where results go (default: a new folder in benchmarks/results)")
    return parser


def choose(suites: list[str], only: list[str] | None) -> dict[str, dict[str, Scenario]]:
    """The scenarios to run, by suite."""
    for suite in suites:
        if suite not in SUITES:
            raise ValueError(f"there is no suite {suite!r}. Choose from {', '.join(SUITES)}")
    if not only:
        return {suite: SUITES[suite] for suite in suites or ["core"]}
    offered = {suite: SUITES[suite] for suite in suites or SUITES}
    names = [name for scenarios in offered.values() for name in scenarios]
    for name in only:
        if name not in names:
            raise ValueError(f"there is no scenario {name!r}. Choose from {', '.join(names)}")
    chosen = {suite: {name: play for name, play in all.items() if name in only} for suite, all in offered.items()}
    return {suite: scenarios for suite, scenarios in chosen.items() if scenarios}


def check_options(given: argparse.Namespace) -> Options:
    if given.repeats < 1 or (given.settings is not None and given.settings < 1):
        raise ValueError("--repeats and --settings must be 1 or more")
    if not 0 < given.scale < math.inf:
        raise ValueError("--scale must be a number above 0")
    if engines.SUBJECT not in given.engines:
        raise ValueError(f"--engines must include {engines.SUBJECT}")
    names = [name for name in engines.NAMES if name in given.engines]
    return Options(names, given.scale, given.repeats, given.settings, given.statements)


async def play(suite: str, scenarios: dict[str, Scenario], bench: Bench) -> list[str]:
    """Saves after each scenario, and returns the names of those that failed."""
    facts = await environment.describe(bench)
    time_limit = SCENARIO_SECONDS * max(bench.options.scale, 1) * max(bench.options.repeats / 3, 1)
    failures: dict[str, str] = {}
    for name, scenario in scenarios.items():
        print(f"\n{suite}: {name}", flush=True)
        try:
            async with asyncio.timeout(time_limit):
                await scenario(bench)
        except Exception as error:
            failures[name] = str(error) if isinstance(error, CheckFailed) else traceback.format_exc()
            print(f"FAILED: {failures[name]}", file=sys.stderr, flush=True)
        markdown = tables.save(bench.folder / suite, facts, [*bench.tables.values(), bench.settings_tried], failures)
    print(f"\n{markdown}", flush=True)
    return list(failures)


def main() -> None:
    parser = make_parser()
    given = parser.parse_args()
    folder = given.out or Path(__file__).parent / "results" / f"{datetime.now():%Y-%m-%d-%H%M%S}"
    try:
        suites, options = choose(given.suites, given.only), check_options(given)
        isolation.preload([engines.load(name).__name__ for name in options.engines])
        folder.mkdir(parents=True, exist_ok=True)
    except ModuleNotFoundError as error:
        parser.error(f"{error.name} isn't installed. Run `pip install --group bench`, or pass `--engines forkflow`")
    except (ValueError, OSError) as error:
        parser.error(str(error))

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # the server outlives a process that doesn't unwind
    isolation.prepare_process()
    failed = []
    try:
        for suite, scenarios in suites.items():
            with temporary_server(statements=options.statements) as server:
                failed += uvloop.run(play(suite, scenarios, Bench(options, server, folder)))
    except KeyboardInterrupt:
        sys.exit(f"Interrupted. The results so far are in {folder}")
    print(f"The results are in {folder}")
    if failed:
        sys.exit(f"These scenarios failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
