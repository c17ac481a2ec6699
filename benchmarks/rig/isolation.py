"""Plays one trial on one engine, in a fresh process and a fresh database."""

import asyncio
import logging
import multiprocessing
import traceback
import warnings
from collections.abc import Awaitable, Callable
from typing import TypeVar

import uvloop

from benchmarks import engines
from benchmarks.engines.protocol import Engine
from benchmarks.rig.bench import Bench
from benchmarks.rig.checks import CheckFailed
from forkflow import NoLiveWorkerWarning
from forkflow_workers.processes.garbage import calm_garbage_collector, collect_every_second

T = TypeVar("T")
Trial = Callable[[Engine, str, int], Awaitable[T]]  # given the engine, the database's URL and a count; must pickle

# An engine that loses a workflow would otherwise be awaited forever.
TIME_LIMIT_SECONDS = 180

_processes = multiprocessing.get_context("forkserver")


def preload(modules: list[str]) -> None:
    """Imports these once for all trials."""
    _processes.set_forkserver_preload([__name__, "benchmarks.rig.meter", *modules])


def prepare_process() -> None:
    logging.disable(logging.CRITICAL)  # a traceback for each failed workflow would be a benchmark of the terminal
    warnings.simplefilter("ignore", NoLiveWorkerWarning)  # forks are timed with no worker running
    calm_garbage_collector()  # as `forkflow worker` does, and so for every engine


async def play_alone(bench: Bench, trial: Trial[T], engine: Engine, count: int) -> T:
    time_limit = TIME_LIMIT_SECONDS * max(bench.options.scale, 1)
    async with bench.server.fresh_database() as url:
        with _processes.Pool(1) as process:
            outcome = process.apply_async(_in_own_process, (trial, engine.NAME.lower(), url, count))
            for _ in range(round(time_limit)):  # in short waits, which an interruption can come between
                await asyncio.to_thread(outcome.wait, 1)
                if outcome.ready():
                    return outcome.get()
    raise CheckFailed(f"not finished after {time_limit:.0f} s")


def _in_own_process(trial: Trial[T], name: str, url: str, count: int) -> T:
    async def play() -> T:
        collect_every_second()
        engine = engines.load(name)
        await engine.install(url)
        return await trial(engine, url, count)

    prepare_process()
    try:
        return uvloop.run(play())
    except CheckFailed:
        raise
    except Exception:  # which might not pickle
        raise CheckFailed(traceback.format_exc()) from None
