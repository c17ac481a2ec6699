"""The workflows that the worker process runs."""

import asyncio

import forkflow
from benchmarks import workload

app = forkflow.App()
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
