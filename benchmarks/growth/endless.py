"""A workflow that has continued many times, beside a new one."""

import asyncio
from time import monotonic

import forkflow
from benchmarks.rig.bench import Bench
from benchmarks.rig.deployment import Deployment, deployment
from benchmarks.rig.tables import Ratio
from forkflow.runs.purging import purge_histories
from forkflow_workers import Worker

ROUNDS, TIMED_ROUNDS = 10_000, 200
_ROWS = " + ".join(f"(SELECT count(*) FROM forkflow.{table})" for table in ("run", "checkpoint", "effect", "message"))

app = forkflow.App(version="v1")


@app.step
async def poll(round: int) -> int:
    return round


@app.step(once=True)
async def notify(round: int) -> None: ...


@app.workflow
async def poller(round: int, until: int) -> None:
    if round == until:
        until += await forkflow.receive("more")
    await notify(await poll(round))
    await forkflow.continue_as(poller(round + 1, until))


async def continued(bench: Bench) -> None:
    """Speed is measured with every earlier history still there, and size after retention."""
    ages = {"New": 0, f"After {bench.scaled(ROUNDS):,}": bench.scaled(ROUNDS)}
    table = bench.table("Continuing", Ratio("Ratio", list(ages)[1], ["New"]))
    for column, age in ages.items():
        async with deployment(bench) as site, Worker(app, site.url):
            handle = await site.client.start(poller(0, age))
            reached, rounds = age, bench.scaled(TIMED_ROUNDS)
            await _until_waiting_at(site, handle.id, reached)
            for _ in bench.repeats:
                began, reached = monotonic(), reached + rounds
                await handle.send("more", rounds)
                await _until_waiting_at(site, handle.id, reached)
                table.add("Milliseconds a round", column, 1000 * (monotonic() - began) / rounds)
            await purge_histories(site.client._database, ["poller"], 0, keep_failures=True)
            table.add("Rows after retention", column, await site.sql.fetchval(f"SELECT {_ROWS}"))


async def _until_waiting_at(site: Deployment, id: str, round: int) -> None:
    while (info := await site.client.get(id)).continued < round or info.status != "WAITING":
        if info.finished_at:
            raise RuntimeError(f"The poller ended: {info.error}")
        await asyncio.sleep(0.01)
