"""The workflows that a `Deployment`'s worker process runs."""

import asyncio
import os
import random
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar

import forkflow
from benchmarks import real_billing, workload
from benchmarks.real_billing import Invoice

VERSION_VARIABLE, PROVIDER_VARIABLE = "BENCH_VERSION", "BENCH_PROVIDER"
MIDDLEWARE_VARIABLE = "BENCH_MIDDLEWARE"  # "def" or "async" for each layer
BROKEN = "broken"  # the version whose payments fail

app = forkflow.App(os.environ.get(VERSION_VARIABLE, "default"))
app.queue("limited", concurrency=5000)
app.queue("keyed", per_key=5)
steps = [app.step(step) for step in workload.STEPS]


running_id: ContextVar[str] = ContextVar("running_id")


class Layer(forkflow.Middleware):
    def workflow(self, running: forkflow.Running | forkflow.Attempt) -> Iterator[None]:
        running_id.set(running.workflow_id)
        yield

    step = workflow


class AsyncLayer(Layer):
    async def step(self, attempt: forkflow.Attempt) -> AsyncIterator[None]:
        running_id.set(attempt.workflow_id)
        yield


for kind in os.environ.get(MIDDLEWARE_VARIABLE, "").split():
    app.use({"def": Layer, "async": AsyncLayer}[kind]())


@app.workflow
async def bill(customer: str) -> workload.Document:
    return await workload.bill(steps, customer, workload.PERIOD)


# The provider's own record of payments, which the engine knows nothing of.
provider = os.open(os.environ.get(PROVIDER_VARIABLE, os.devnull), os.O_WRONLY | os.O_APPEND)
workload.world.outage = app.version == BROKEN


@app.step(once=True)
async def take_payment(invoice: Invoice) -> Invoice:
    paid = await real_billing.take_payment(invoice)
    os.write(provider, f"{invoice.customer} {invoice.total}\n".encode())
    return paid


real_steps = [take_payment if step is real_billing.take_payment else app.step(step) for step in real_billing.REAL.steps]


@app.workflow
async def real_bill(customer: str) -> Invoice:
    return await workload.bill(real_steps, customer, workload.PERIOD)


@app.step(once_per="invoice")
async def collect(invoice: int, times_out: bool) -> int:
    if times_out:
        raise TimeoutError
    return invoice


@collect.verify(delay=0)
async def find_payment(invoice: int, times_out: bool) -> int:
    return invoice


@app.workflow
async def collect_all(count: int, times_out: bool = False) -> int:
    return sum(await asyncio.gather(*(collect(invoice, times_out) for invoice in range(count))))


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
async def speak(count: int, at_once: int) -> None:
    for first in range(0, count, at_once):
        await asyncio.gather(*(forkflow.emit("words", "word") for _ in range(min(at_once, count - first))))


@app.workflow
async def speaker(count: int, at_once: int) -> None:
    await speak(count, at_once)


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
