"""Measure enqueue, run, fork and recover for Forkflow, DBOS and Absurd on one PostgreSQL."""

import argparse
import json
import math
import signal
import sys
from pathlib import Path

from benchmarks import engines, environment, report
from benchmarks.checks import CheckFailed
from benchmarks.server import temporary_server
from benchmarks.sweep import sweep


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--engines", nargs="+", choices=engines.NAMES, default=engines.NAMES)
    parser.add_argument("--repeats", type=int, default=3, help="runs of each best setting (default: 3)")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every count (default: 1)")
    parser.add_argument("--quick", action="store_true", help="try one setting per engine and phase")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write all results, versions and hardware")
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be 1 or more")
    if not 0 < options.scale < math.inf:
        parser.error("--scale must be a number above 0")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"--json: there is no folder {options.json.parent}")
    return options


def main() -> None:
    options = parse_options()
    # The server outlives a process that ends without unwinding.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    names = [name for name in engines.NAMES if name in options.engines]
    plan = {"repeats": options.repeats, "scale": options.scale, "quick": options.quick}
    try:
        with temporary_server() as server:
            facts = environment.describe(server, names) | {"options": plan}
            results = sweep(server, names, **plan)
    except CheckFailed as failure:
        sys.exit(f"Check failed. {failure}")
    report.print_tables(results, facts)
    if options.json:
        options.json.write_text(json.dumps(facts | {"phases": report.as_json(results)}, indent=2) + "\n")


if __name__ == "__main__":
    main()
