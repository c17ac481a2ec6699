"""What the chaos run and the soak stand on: a database of their own, and worker processes that end with them."""

import asyncio
import os
import signal
import subprocess
import warnings
from contextlib import closing, contextmanager
from pathlib import Path

import asyncpg
import cyclopts

import forkflow
from forkflow.local import temporary_database
from tests.support import FORKFLOW, ROOT

_DOWN = (OSError, asyncpg.PostgresConnectionError, asyncpg.OperatorInterventionError, asyncpg.InterfaceError)


class WorkerProcess:
    def __init__(self, name, folder, ledger, arguments, release):
        self.name, self.log = name, folder / f"{name}.log"
        self.is_doomed = False  # the run means it to exit
        environment = {**os.environ, "CHAOS_PROCESS": name, "CHAOS_LEDGER": str(ledger), "CHAOS_FOLDER": str(folder)}
        environment["CHAOS_RELEASE"] = str(release)
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*FORKFLOW, "worker", *arguments], cwd=ROOT, env=environment, stdout=log, stderr=log
            )

    def has_exited(self):
        return self.process.poll() is not None

    def has_started(self):
        return "Worker started" in self.log.read_text()


class Rig:
    def __init__(self, database, folder, settings):
        self.database, self.folder, self.settings = database, folder, settings
        self.url = database.url
        self.workers = []  # all that there have been

    def start_worker(self, app, url, ledger, *options, release=0):
        name = f"worker-{len(self.workers) + 1}"
        arguments = [app, "--url", f"{url}&chaos.process={name}", *options]
        self.workers.append(WorkerProcess(name, self.folder, ledger, arguments, release))
        return self.workers[-1]

    async def install(self, *scripts, then="", schema="forkflow"):
        await forkflow.migrate(self.url, schema=schema)
        connection = await asyncpg.connect(self.url)
        for script in [*((Path(__file__).parent / name).read_text() for name in scripts), f"{then}; CHECKPOINT"]:
            await connection.execute(script)
        await connection.close()

    def races(self):
        """Between forks of one workflow, which the successor index decided."""
        return (self.database.home / "postgres.log").read_text().count('unique constraint "run_successor"')

    def close(self):
        for worker in self.workers:
            worker.process.kill()
            worker.process.wait()


class Observer:
    """The run's own view of the database, which bypasses the proxies and waits out restarts."""

    def __init__(self, url):
        self._url, self._connection, self._turn = url, None, asyncio.Lock()

    async def fetch(self, query, *arguments):
        async with self._turn, asyncio.timeout(180):
            while True:
                try:
                    self._connection = self._connection or await asyncpg.connect(self._url)
                    return await self._connection.fetch(query, *arguments)
                except (*_DOWN, asyncpg.InternalClientError):
                    self.close()
                    await asyncio.sleep(0.1)

    async def value(self, query, *arguments):
        return (await self.fetch(query, *arguments))[0][0]

    def close(self):
        if self._connection:
            self._connection.terminate()
            self._connection = None


@contextmanager
def new_rig(folder, settings):
    settings = {"max_connections": "200", **settings}
    with temporary_database(settings) as database, closing(Rig(database, folder, settings)) as rig:
        yield rig


def at_least(least):
    return cyclopts.Parameter(validator=cyclopts.validators.Number(gte=least))


def run_command(name, command):
    """`timeout` or a closed terminal cleans up as Ctrl-C does."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
    warnings.simplefilter("ignore", forkflow.NoLiveWorkerWarning)  # forks go on while every worker is down
    cyclopts.App(name=name, default_command=command, version_flags=())()
