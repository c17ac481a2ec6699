"""A database as an operator finds it, at any size, and the things in it that commands and pages name."""

import math
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import forkflow
from benchmarks.rig import app
from benchmarks.rig.bench import Bench
from benchmarks.rig.checks import require
from benchmarks.rig.deployment import FAILED, Deployment, deployment
from forkflow import Filter
from forkflow_workers import Worker

# In each 200. Half of the failures are then recovered.
BILLS, FAILURES, SLEEPERS, BACKLOG = 160, 20, 10, 10
ORIGINALS = BILLS + FAILURES + SLEEPERS + BACKLOG

scheduled = forkflow.App()


@scheduled.workflow
async def report() -> None:
    pass


scheduled.schedule("0 * * * *", report)


class Contents:
    """A name in braces stands for an id. Those with `new_` are made afresh, for commands that use them up."""

    def __init__(self, site: Deployment) -> None:
        self.site, self._client = site, site.client
        self._ids: dict[str, str] = {}

    async def fill_in(self, template: str, quote: Callable[[str], str] = str) -> str:
        names = re.findall(r"{(\w+)}", template)
        return template.format_map({name: quote(self._ids.get(name) or await getattr(self, name)()) for name in names})

    async def add_examples(self, steps: int, recovery: forkflow.Recovery, ids_file: Path) -> None:
        ids_file.write_text("\n".join([workflow.id async for workflow in self._client.list(limit=1000)]))
        long = await self._client.start(app.failing(0, steps=steps))
        self._ids = {
            "bill": await self.new_bill(),
            "failure": await self.new_failure(),
            "parent": await self._ended(await self._client.start(app.fan_out(50))),
            "huge": await self._ended(await self._client.start(app.bill("c" * 1_000_000))),
            "fork": await self._ended(await self._client.fork(await self.new_failure())),
            "long": await self._ended(long),
            "recovery": recovery.id,
            "held": await self._held(steps),
            "ids_file": str(ids_file),
            "middle": await self.site.sql.fetchval(
                "SELECT id FROM forkflow.run WHERE key >= $1 ORDER BY key LIMIT 1", await self.site.newest_key() // 2
            ),
        }

    async def new_bill(self) -> str:
        return await self._ended(await self._client.start(app.bill("c1")))

    async def new_failure(self) -> str:
        return await self._ended(await self._client.start(app.failing(0)))

    async def new_sleeper(self) -> str:
        return (await self._client.start(app.sleeper())).id

    async def new_recovery(self) -> str:
        """No worker has its version, so it stays unfinished."""
        recovery = await self._client.fork_many(Filter(ids=await self.new_failure()), version="absent")
        await recovery.enqueued()
        return recovery.id

    async def new_paused_recovery(self) -> str:
        await self._client.recovery(id := await self.new_recovery()).pause()
        return id

    async def new_held_recovery(self) -> str:
        return await self._held(1)

    async def new_running_queue(self) -> str:
        await self._client.queue("keyed").resume()
        return "keyed"

    async def new_paused_queue(self) -> str:
        await self._client.queue("keyed").pause()
        return "keyed"

    async def _held(self, count: int) -> str:
        """A recovery with this many payments at its hold."""
        handles = await self._client.start_many(app.real_bill(f"c{number}") for number in range(count))
        paid = Filter(ids=[await self._ended(handle) for handle in handles], status="SUCCESS")
        recovery = await self._client.fork_many(paid, 0, hold_before="take_payment")
        require("held forks", (await recovery.finished()).held, count)
        return recovery.id

    async def _ended(self, handle: forkflow.Handle[object]) -> str:
        with suppress(ConnectionError):
            await handle.result()
        return handle.id


def rounded_up(count: int) -> int:
    return math.ceil(count / ORIGINALS) * ORIGINALS


@asynccontextmanager
async def contents(bench: Bench, count: int) -> AsyncIterator[Contents]:
    """With a live worker."""
    async with deployment(bench) as site:
        client, times = site.client, count // ORIGINALS
        async with Worker(scheduled, site.url):
            await client.schedule("report").pause()
        await client.start_many(app.bill(f"c{number}") for number in range(BILLS))
        await client.start_many(app.sleeper() for _ in range(SLEEPERS))
        await site.fail(FAILURES // 2, parts=2)
        await client.queue("limited").pause()
        await client.start_many(app.bill("later").options(queue="limited") for _ in range(BACKLOG))
        await site.multiply(times)
        require("workflows", await client.count(), count)

        async with site.worker():
            recovery = await client.fork_many(replace(FAILED, id_prefix="0-"))
            require("recovered", (await recovery.finished()).succeeded, FAILURES // 2 * times)
            found = Contents(site)
            with TemporaryDirectory() as folder:
                await found.add_examples(min(10_000, bench.scaled(100_000)), recovery, Path(folder, "ids.txt"))
                await site.sql.execute("VACUUM ANALYZE")
                yield found
