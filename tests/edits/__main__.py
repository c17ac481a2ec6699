"""Runs the model test on many seeds: python -m tests.edits --seeds 20000."""

import argparse
import asyncio
import logging
import sys
import warnings
from collections import Counter
from contextlib import nullcontext

from forkflow_workers.testing.databases import migrated_template, new_database, server_for_tests, with_database
from tests.edits.rules import WITHOUT
from tests.edits.running import report, run_seeds

_SEEDS_PER_DATABASE = 1000

parser = argparse.ArgumentParser(description="Random programs, faults and edits, judged by a provider's own ledger.")
parser.add_argument("--seeds", type=int, default=20_000, help="how many to run")
parser.add_argument("--first", type=int, default=0, help="the first seed")
parser.add_argument("--without", choices=WITHOUT, help="take this rule out of the engine")
parser.add_argument("--reports", type=int, default=3, help="how many failing seeds to tell in full")
given = parser.parse_args()

logging.getLogger("forkflow").setLevel(logging.ERROR)
warnings.filterwarnings("ignore", "coroutine .* was never awaited")  # tasks cancelled before they start
removal = WITHOUT[given.without].patch() if given.without else nullcontext()
failed, payments, forks, end = [], 0, 0, given.first + given.seeds
with server_for_tests() as server, migrated_template(server) as template, removal:
    for first in range(given.first, end, _SEEDS_PER_DATABASE):
        with new_database(server, template) as name:
            seeds = range(first, min(first + _SEEDS_PER_DATABASE, end))
            cases = asyncio.run(run_seeds(with_database(server, name), seeds))
        for case in (case for case in cases if case.provider.faults):
            failed.append(case)
            print(report(case) if len(failed) <= given.reports else report(case).partition("\n")[0], end="\n\n")
        payments += sum(len(case.provider.payments) for case in cases)
        forks += sum(line.startswith("fork ") for case in cases for line in case.story)
        done = seeds.stop - given.first
        print(f"{done:,} seeds, {forks:,} forks asked for, {payments:,} payments, {len(failed)} failed", flush=True)

print(*Counter(case.provider.faults[0].partition(":")[0] for case in failed).most_common(), sep="\n")
sys.exit(bool(failed))
