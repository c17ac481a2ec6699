"""A steady load on one worker with retention on, to see that nothing grows."""

import asyncio
import os
import sys
import time
from contextlib import AsyncExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import forkflow
from tests.chaos.gauges import HEADLINES, read_gauges
from tests.chaos.ledger import Ledger
from tests.chaos.report import table
from tests.chaos.rig import Observer, at_least, new_rig, run_command
from tests.chaos.users import Application, Operators
from tests.support import until

_READINGS = 30
_MOST_SECONDS_BEHIND = 20


def soak(*, minutes: Annotated[float, at_least(1)] = 15, rate: Annotated[int, at_least(20)] = 100):
    """Keep a worker under steady load, on a PostgreSQL of its own, and fail unless every gauge stays flat.

    Parameters
    ----------
    minutes
        How long. Tables level off only after a few vacuums, so a short soak may fail for that alone.
    rate
        Workflows started each second.
    """
    with TemporaryDirectory(prefix="forkflow-soak-") as folder, new_rig(Path(folder), {}) as rig:
        try:
            readings = asyncio.run(_soak(rig, 60 * minutes, rate))
        except* AssertionError as failed:
            raise SystemExit(failed.exceptions[0]) from None
    rows, growing = [("peak or median of each third", "first", "middle", "last", "")], []
    for gauge in {gauge: None for reading in readings for gauge in reading}:
        values = [reading[gauge] for reading in readings if gauge in reading]
        growing += [] if gauge.is_flat(values) else [gauge.name]
        rows.append((gauge.name, *map(_figure, gauge.thirds(values)), "GROWS" if gauge.name in growing else "flat"))
    print(f"\n{table(rows)}")
    if growing:
        sys.exit(f"\nNot flat: {'; '.join(growing)}.")


async def _soak(rig, seconds, rate):
    await rig.install("tables.sql")
    worker = rig.start_worker("tests.chaos.soaked:app", rig.url, os.devnull)
    await until(worker.has_started)
    async with AsyncExitStack() as resources:
        observer = resources.enter_context(closing(Observer(rig.url)))
        client, *consoles = [await resources.enter_async_context(forkflow.connect(rig.url)) for _ in range(3)]
        application, readings = Application(client, seed=1), []
        async with asyncio.TaskGroup() as tasks:
            jobs = (application.run(), Operators(consoles, Ledger(os.devnull)).run(), _pace(application, rate))
            running, began = [tasks.create_task(job) for job in jobs], time.monotonic()
            print("seconds", "started", *(gauge.name for gauge in HEADLINES), sep="  ")
            for number in range(1, _READINGS + 1):
                await asyncio.sleep(began + seconds * number / _READINGS - time.monotonic())
                assert not worker.has_exited(), f"The worker exited:\n{worker.log.read_text()[-2000:]}"
                readings.append(reading := await read_gauges(observer, worker, rig.folder))
                elapsed, started = time.monotonic() - began, len(application.acknowledged)
                cells = (_figure(reading[gauge]).rjust(len(gauge.name)) for gauge in HEADLINES)
                print(f"{elapsed:7.0f}  {started:7}", *cells, sep="  ", flush=True)
                assert started > (elapsed - _MOST_SECONDS_BEHIND) * rate, "This machine can't keep up. Lower --rate."
            for task in running:
                task.cancel()
    return readings


async def _pace(application, rate):
    began = time.monotonic()
    while True:
        application.allow(round((time.monotonic() - began) * rate) - application.allowed)
        await asyncio.sleep(0.1)


def _figure(value):
    return f"{value:,}" if isinstance(value, int) else f"{value:,.2f}"


if __name__ == "__main__":
    run_command("python -m tests.chaos.soak", soak)
