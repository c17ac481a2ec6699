"""Runs a worker as the whole of a process, until a signal stops it."""

import asyncio
import multiprocessing
import signal
import sys
from dataclasses import dataclass, field, replace

import uvloop

from forkflow.errors import ForkflowError
from forkflow.log import logger
from forkflow.store.database import Database
from forkflow.store.server import resolve_url
from forkflow_workers.processes.changes import changes_of_code
from forkflow_workers.processes.exiting import exit_now, exit_within
from forkflow_workers.processes.forks import protect_from_forks
from forkflow_workers.processes.garbage import calm_garbage_collector, collect_every_second
from forkflow_workers.processes.loading import load_app
from forkflow_workers.processes.logs import LogFormat, LogLevel, configure_logs
from forkflow_workers.processes.supervisor import supervise
from forkflow_workers.worker import DEFAULT_LOADED_MIB, Worker, check_app

_EXIT_SECONDS = 5.0  # for exit handlers, such as those that flush traces


@dataclass(frozen=True)
class Settings:
    target: str
    url: str | None = field(repr=False)
    schema: str
    concurrency: int
    queues: list[str] | None
    lease: float
    grace: float
    log_format: LogFormat
    log_level: LogLevel
    metrics_port: int | None = None
    metrics_host: str = "127.0.0.1"
    loaded_mib: int = DEFAULT_LOADED_MIB
    step_processes: int | None = None
    max_block: float | None = None


def serve(settings: Settings, processes: int | None, *, reload: bool = False) -> None:
    """Run one worker in this process, or that many in supervised children. `reload` replaces them as code changes."""
    changes = None
    if reload:  # only children import the app, since it may be broken just now
        configure_logs(settings.log_format, settings.log_level)
        changes = changes_of_code()
    else:
        worker = _prepare(settings)
        if processes is None:
            return uvloop.run(_run(worker, signal.SIGINT, signal.SIGTERM))
    # Mistakes are reported once, here, and not by each child over and over.
    settings = replace(settings, url=uvloop.run(_check_database(settings)))
    port = settings.metrics_port
    each = [replace(settings, metrics_port=port and port + index) for index in range(processes or 1)]
    return supervise(_serve_child, each, patience=settings.grace + 10, changes=changes)


def _prepare(settings: Settings) -> Worker:
    configure_logs(settings.log_format, settings.log_level)
    app = load_app(settings.target)
    check_app(app)
    calm_garbage_collector()
    return Worker(
        app,
        settings.url,
        concurrency=settings.concurrency,
        queues=settings.queues,
        lease=settings.lease,
        grace=settings.grace,
        schema=settings.schema,
        loaded_mib=settings.loaded_mib,
        step_processes=settings.step_processes,
        max_block=settings.max_block,
        metrics_port=settings.metrics_port,
        metrics_host=settings.metrics_host,
    )


async def _check_database(settings: Settings) -> str:
    url = await resolve_url(settings.url)
    await (await Database.open(url, settings.schema)).close()
    return url


def _serve_child(settings: Settings) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group; the supervisor answers it
    try:
        uvloop.run(_run(_prepare(settings), signal.SIGTERM))
    except ForkflowError as error:
        logger().error("The worker couldn't start", error=str(error))
        sys.exit(1)


async def _run(worker: Worker, *signals: signal.Signals) -> None:
    loop = asyncio.get_running_loop()

    def stop_on_signal(number: signal.Signals) -> None:
        worker.stop()
        if number == signal.SIGINT:  # a second Ctrl-C doesn't wait
            signal.signal(number, signal.SIG_DFL)

    def stop_as_orphan(sentinel: int) -> None:
        loop.remove_reader(sentinel)
        worker.stop()

    for number in signals:
        loop.add_signal_handler(number, stop_on_signal, number)
    if parent := multiprocessing.parent_process():
        loop.add_reader(parent.sentinel, stop_as_orphan, parent.sentinel)
    collect_every_second()
    protect_from_forks(everywhere=True)
    worker.on_blocked = lambda: exit_now(1)  # no signal handler would run, and the step may never return
    code = 1
    try:
        async with worker:
            await worker.wait()
        code = 0
    finally:
        exit_within(_EXIT_SECONDS, code)
