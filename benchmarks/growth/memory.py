"""A worker's peak memory at the usual size of values, history and fan-out, and at ten times that."""

import asyncio
import os
from collections.abc import Callable, Iterable
from typing import Any

import psutil

import forkflow
from benchmarks.rig.bench import Bench
from benchmarks.rig.checks import CheckFailed, require
from benchmarks.rig.deployment import FORKFLOW, deployment, megabytes, python
from benchmarks.rig.tables import Ratio

CAP_MIB = 1024
WORKFLOWS, VALUE_BYTES = 500, 100_000
LONG_WORKFLOWS, STEPS = 50, 1000
FAN_OUT = 1000

app = forkflow.App()


@app.step
async def fetch(size: int) -> str:
    await asyncio.sleep(0.2)  # so that they are all under way before any has shown its size
    return os.urandom(size // 2).hex()


@app.step
async def echo(number: int) -> int:
    return number


@app.step
def echo_in_a_thread(number: int) -> int:
    return number


@app.workflow
async def holds_values(size: int) -> int:
    return sum(map(len, [await fetch(size) for _ in range(3)]))


@app.workflow
async def long_history(steps: int) -> None:
    for number in range(steps):
        await echo(number)
    await forkflow.sleep(2)  # it is unloaded, and its history is loaded again


@app.workflow
async def child(number: int) -> int:
    return number


@app.workflow
async def wide(count: int, of_children: bool) -> int:
    return sum(await asyncio.gather(*(child(n) if of_children else echo_in_a_thread(n) for n in range(count))))


async def memory(bench: Bench) -> None:
    """One worker at its default settings for each figure. It is killed if it passes the cap."""
    workflows, steps, fan_out = bench.scaled(WORKFLOWS), bench.scaled(STEPS), bench.scaled(FAN_OUT)
    long_workflows = bench.scaled(LONG_WORKFLOWS)
    loads: dict[str, Callable[[int], Iterable[forkflow.Call[Any]]]] = {
        f"{workflows:,} workflows that each hold 3 results of 100 KB": lambda times: (
            holds_values(times * VALUE_BYTES) for _ in range(workflows)
        ),
        f"{long_workflows} histories of {steps:,} steps": lambda times: (
            long_history(times * steps) for _ in range(long_workflows)
        ),
        f"A fan-out to {fan_out:,} children": lambda times: [wide(times * fan_out, True)],
        f"A fan-out to {fan_out:,} `def` steps": lambda times: [wide(times * fan_out, False)],
    }
    table = bench.table(f"A worker's peak MiB, under a cap of {CAP_MIB:,}", Ratio("Ratio", "Ten times", ["Usual"]))
    for row, calls in loads.items():
        for column, times in (("Usual", 1), ("Ten times", 10)):
            table.add(row, column, await _peak(bench, calls(times)))


async def _peak(bench: Bench, calls: Iterable[forkflow.Call[Any]]) -> float:
    async with deployment(bench) as site:
        handles = await site.client.start_many(calls)
        ends = asyncio.gather(*(handle.result() for handle in handles), return_exceptions=True)
        async with python(*FORKFLOW, "worker", f"{__name__}:app", "--url", site.url, "--log-level", "error") as worker:
            process, peak = psutil.Process(worker.pid), 0.0
            try:
                while not ends.done():
                    require("the worker's exit code", worker.returncode, None)
                    if (peak := max(peak, megabytes(process))) > CAP_MIB:
                        worker.kill()
                        raise CheckFailed(f"the worker passed the cap of {CAP_MIB:,} MiB")
                    await asyncio.wait([ends], timeout=0.02)
            finally:
                ends.cancel()
        require("failures", [each for each in ends.result() if isinstance(each, BaseException)], [])
        return peak
