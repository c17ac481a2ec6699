"""Measure how Forkflow's features behave at scale. Each scenario checks its outcome."""

import argparse
import signal
import sys
import warnings

import uvloop

from benchmarks.checks import CheckFailed
from benchmarks.features import recovery, vocabulary
from benchmarks.server import Server, temporary_server
from forkflow import NoLiveWorkerWarning

SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (
        vocabulary.sleepers,
        vocabulary.children,
        vocabulary.messages,
        vocabulary.queues,
        recovery.triage,
        recovery.live_traffic,
        recovery.fork_shapes,
    )
}


async def play(server: Server, names: list[str]) -> None:
    for name in names:
        print(name, flush=True)
        async for line in SCENARIOS[name](server):
            print(f"  {line}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.features", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    names = parser.parse_args().only
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is stopped
    warnings.simplefilter("ignore", NoLiveWorkerWarning)
    try:
        with temporary_server() as server:
            uvloop.run(play(server, names))
    except CheckFailed as failure:
        sys.exit(f"Check failed. {failure}")


if __name__ == "__main__":
    main()
