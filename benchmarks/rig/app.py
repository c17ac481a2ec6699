"""The workflows that a `Deployment`'s worker process runs."""

import asyncio
import os
import random

import forkflow
from benchmarks import workload

VERSION_VARIABLE = "BENCH_VERSION"

app = forkflow.App(os.environ.get(VERSION_VARIABLE, "default"))
app.queue("limited", concurrency=5000)
app.queue("keyed", per_key=5)
steps = [app.step(step) for step in workload.STEPS]


@app.workflow
async def bill(customer: str) -> workload.Document:
    return await workload.bill(steps, customer, workload.PERIOD)


@app.workflow
async def sleeper() -> None:
    await forkflow.sleep(30 * 86400)


@app.workflow
async def child(number: int) -> int:
    return number


@app.workflow
async def fan_out(count: int) -> int:
    return sum(await asyncio.gather(*map(child, range(count))))


@app.workflow
async def one_by_one(count: int) -> int:
    return sum([await child(number) for number in range(count)])


@app.workflow
async def reader(count: int) -> int:
    return sum([await forkflow.receive("numbers") for _ in range(count)])


@app.step
async def work(size: int, jitter: bool = False) -> str:
    if jitter:
        await asyncio.sleep(random.random() / 20)
    return os.urandom(size // 2).hex()


@app.workflow
async def subscriber() -> None:
    """Has the history of `failing`, with a sleep in place of the failure."""
    for _ in range(2):
        await work(120)
    await forkflow.sleep(30 * 86400)


@app.step
async def pay(number: int) -> None:
    """Fails, for one of a few causes, except in a fork."""
    if forkflow.current().workflow_id == forkflow.current().first_id:
        raise (ConnectionError, TimeoutError, ValueError)[number % 3](f"503 from the provider for c{number}")


@app.workflow
async def failing(number: int, steps: int = 2, size: int = 120, branches: int = 0) -> None:
    async def branch(jitter: bool) -> None:
        for _ in range(steps):
            await work(size, jitter)

    # With jitter, the branches' steps end in another order in each workflow.
    await (asyncio.gather(*(branch(True) for _ in range(branches))) if branches else branch(False))
    await pay(number)
    await work(120)


LEGS, STEPS_IN_A_LEG = 10, 5
broken_legs: set[int] = set()  # always empty in the worker process


@app.step
async def hand_over(leg: int) -> None:
    if leg in broken_legs:
        raise ConnectionError(f"leg {leg} is broken")


@app.workflow
async def relay() -> None:
    for leg in range(LEGS):
        for _ in range(STEPS_IN_A_LEG - 1):
            await work(120)
        await hand_over(leg)
