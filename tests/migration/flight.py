"""A workflow whose arguments format 1 left out. flight.sql has its rows from 0.1.0, after one try of `flaky`."""

import threading
from dataclasses import dataclass

import attrs
import numpy
from pydantic import SecretStr

import forkflow

app = forkflow.App(version="flight")
calls: list[tuple[str, str]] = []
outage = threading.Event()


def note(step: str) -> None:
    calls.append((step, forkflow.current().idempotency_key))


@attrs.define
class Amount:
    cents: int


@dataclass
class Service:
    lock: object
    port: int = 0

    @app.step(once=True)
    async def reserve(self, seats) -> None:
        note("reserve")


@app.step(once=True)
async def charge(amount, rate, token) -> None:
    note("charge")


@app.step(retry=forkflow.Retry(attempts=2, delay=60))
async def flaky(amount, count) -> None:
    note("flaky")
    if outage.is_set():
        raise ConnectionError


@app.workflow
async def book(cents: int) -> str:
    await Service(threading.Lock(), port=1).reserve(1)
    await charge(Amount(1), numpy.float64(1.5e18), SecretStr("made up"))
    await flaky(Amount(cents), numpy.int64(3))
    return "done"
