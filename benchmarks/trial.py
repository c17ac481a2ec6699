"""One scenario on one engine, in a fresh process and a fresh database."""

import logging
import multiprocessing
import warnings
from dataclasses import dataclass

import uvloop

from benchmarks import engines, scenarios, workload
from benchmarks.checks import CheckFailed
from benchmarks.scenarios import Seconds
from benchmarks.server import Server
from forkflow import NoLiveWorkerWarning
from forkflow_workers.processes.serve import calm_garbage_collector

# An engine that loses a workflow would otherwise be awaited forever.
TIME_LIMIT_SECONDS = 120


@dataclass(frozen=True)
class Trial:
    """The settings are labels. Which ones are given decides the scenario."""

    engine: str
    workflows: int
    enqueuer: str | None = None
    forker: str | None = None
    worker: str | None = None

    @property
    def setting(self) -> str:
        worker = self.worker and f"worker {self.worker}"
        return "; ".join(filter(None, (self.enqueuer, self.forker, worker)))

    @property
    def bypasses_library(self) -> bool:
        """Whether it calls the engine's SQL functions by hand, in place of its Python library."""
        return self.setting.startswith("SQL ")

    def __str__(self) -> str:
        return f"{self.engine}, {self.workflows:,} workflows ({self.setting})"


def measure(trial: Trial, server: Server, scale: float) -> Seconds:
    time_limit = TIME_LIMIT_SECONDS * max(scale, 1)
    with server.fresh_database() as url, multiprocessing.get_context("spawn").Pool(1) as process:
        try:
            return process.apply_async(_in_own_process, (trial, url)).get(time_limit)
        except multiprocessing.TimeoutError:
            raise CheckFailed(f"{trial}: not finished after {time_limit:.0f} s") from None
        except CheckFailed as failure:
            raise CheckFailed(f"{trial}: {failure}") from None


def _in_own_process(trial: Trial, url: str) -> Seconds:
    # A traceback for each failed workflow would be a benchmark of the terminal.
    logging.disable(logging.CRITICAL)
    warnings.simplefilter("ignore", NoLiveWorkerWarning)  # forks are timed with no worker running
    return uvloop.run(_play(trial, url))


async def _play(trial: Trial, url: str) -> Seconds:
    engine = engines.load(trial.engine)
    orders = workload.make_orders(trial.workflows)
    await engine.install(url)
    calm_garbage_collector()  # as `forkflow worker` does, and so for every engine
    if trial.enqueuer:
        return await scenarios.enqueue(engine, url, orders, engine.ENQUEUERS[trial.enqueuer])
    assert trial.worker
    worker = engine.WORKERS[trial.worker]
    if trial.forker:
        return await scenarios.recover(engine, url, orders, engine.FORKERS[trial.forker], worker)
    return await scenarios.run(engine, url, orders, worker)
