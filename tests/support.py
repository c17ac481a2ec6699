import asyncio
import inspect
import itertools
import os
import shutil
import signal
import sys
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from urllib.parse import quote, urlencode

import pytest

from forkflow_workers import Worker

ROOT = Path(__file__).parent.parent
FORKFLOW = (sys.executable, "-m", "forkflow_console")
OUR_BACKENDS = "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'forkflow'"


def program(name):
    """The path of a program that a test needs. Without it the test is skipped, except in CI, where it fails."""
    if path := shutil.which(name) or shutil.which(name, path="/usr/sbin"):
        return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} isn't installed")


async def dump_of(url):
    dumping = await asyncio.create_subprocess_exec(program("pg_dump"), url, stdout=asyncio.subprocess.PIPE)
    text, _ = await dumping.communicate()
    assert dumping.returncode == 0
    return text.decode()


def with_options(url, **options):
    return f"{url}{'&' if '?' in url else '?'}{urlencode(options, quote_via=quote)}"


async def until(condition, timeout=30):
    """Wait until `condition()`, which may be async, is true, and return its value."""
    async with asyncio.timeout(timeout):
        while True:
            value = condition()
            if value := (await value if inspect.isawaitable(value) else value):
                return value
            await asyncio.sleep(0.01)


async def until_status(client, id, status):
    async def has_status():
        return (await client.get(id)).status == status

    await until(has_status)


async def until_steps(client, id, count):
    async def has_steps():
        return len(await client.steps(id)) >= count

    await until(has_steps)


async def until_waiting_for_lock(sql, count=1):
    """Wait until `count` backends are blocked by `sql`."""
    blocked = "SELECT count(*) >= $1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))"
    await until(lambda: sql.fetchval(blocked, count))


async def stall(sql, event, table, when="true"):
    """Stop whoever does this to the table just afterwards, uncommitted, until `sql` unlocks or is gone."""
    await sql.execute(f"""
        CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';
        CREATE TRIGGER stall AFTER {event} ON forkflow.{table} FOR EACH ROW WHEN ({when}) EXECUTE FUNCTION stall();
        SELECT pg_advisory_lock(1)
    """)


async def ended(handle):
    """Wait for the workflow to end in any way, and return what `get` says of it."""
    with suppress(Exception):
        await handle.result(timeout=60)
    info = await handle.get()
    assert info.finished_at, f"{info.id} is still {info.status}"
    return info


async def forever():
    await asyncio.Event().wait()


async def replay(client, sql, app, url, id):
    """Run an ended workflow again from its checkpoints, as if its worker had died just before the end."""
    await sql.execute(
        "UPDATE forkflow.run SET status = 'PENDING', finished_at = NULL, result = NULL, error = NULL WHERE id = $1", id
    )
    async with Worker(app, url):
        return await ended(client.handle(id))


class Processes:
    """Real processes, each in a group of its own so that its children can be ended with it."""

    def __init__(self, folder):
        self._folder = folder
        self._started = []
        self._numbers = itertools.count()
        self.effects_file = folder / "effects"
        self.effects_file.touch()

    async def start(self, *command, **environment):
        log = self._folder / f"process-{next(self._numbers)}.log"
        with log.open("w") as output:
            process = await asyncio.create_subprocess_exec(
                *command,
                cwd=ROOT,
                env={**os.environ, "EFFECTS": str(self.effects_file), **environment},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        process.output = log.read_text
        self._started.append(process)
        return process

    async def run(self, *arguments, **environment):
        """Run the `forkflow` command, and return its exit code and output."""
        process = await self.start(*FORKFLOW, *arguments, **environment)
        return await process.wait(), process.output()

    async def worker(self, url, *options):
        process = await self.start(*FORKFLOW, "worker", "tests.process_app:app", "--url", url, *options)
        await until(lambda: "Worker started" in process.output() or process.returncode is not None)
        return process

    def effects(self):
        return self.effects_file.read_text().splitlines()

    def open_gate(self):
        self.effects_file.with_name("gate").touch()

    async def end_all(self):
        for process in self._started:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()


class Clock:
    """Moves the database's clock, which is the only one that decides anything."""

    def __init__(self, sql):
        self._sql = sql

    async def skip(self, **duration):
        await self.set(await self._sql.fetchval("SELECT forkflow.clock()") + timedelta(**duration))

    async def set(self, moment):
        offset = (moment - await self._sql.fetchval("SELECT now()")).total_seconds()
        await self._sql.execute(f"""
            CREATE OR REPLACE FUNCTION forkflow.clock() RETURNS timestamptz LANGUAGE sql STABLE
            RETURN now() + make_interval(secs => {offset});
            SELECT pg_notify('forkflow', topic) FROM unnest(ARRAY['delayed', 'schedules', 'work']) AS topic
        """)
