"""Steps that run in other processes, which import them from here."""

import asyncio
import logging
import multiprocessing
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import forkflow

app = forkflow.App(version="v1")


@dataclass
class Price:
    amount: Decimal


class Declined(Exception):
    def __init__(self, code, *, reason):
        super().__init__(reason)
        self.code = code


@app.step(process=True, retry=forkflow.Retry(attempts=2, delay=0))
def double(price: Price) -> tuple[Price, int, str, str]:
    if (now := forkflow.current()).attempt == 1:
        raise ConnectionError
    return Price(2 * price.amount), os.getpid(), now.workflow_id, now.idempotency_key


@app.step(process=True)
async def in_a_pool() -> list[int]:
    await asyncio.sleep(0)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return pool.map(abs, [-1, -2])


@app.step(process=True, timeout=4)
def spin(path: str) -> None:
    helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
    Path(path).write_text(f"{os.getpid()} {helper.pid}")
    time.sleep(60)


@app.step(process=True)
def linger(path: str) -> None:
    logging.getLogger(__name__).warning("Lingering")
    spin(path)


@app.step(process=True, once=True)
def charge(how: str, client=None) -> object:
    if how == "declined":
        raise Declined(402, reason="no funds")
    if how == "slip":
        int("not a number")
    if how == "crash":
        os._exit(7)
    return lambda: None


@app.workflow
async def doubling() -> tuple[Price, int, str, str]:
    return await double(Price(Decimal("1.25")))


@app.workflow
async def pooling():
    return await in_a_pool()


@app.workflow
async def spinning(path: str):
    await spin(path)


@app.workflow
async def lingering(path: str):
    await linger(path)


@app.workflow
async def charging(how: str):
    try:
        await charge(how, (lambda: None) if how == "unsendable" else None)
    except Declined as error:
        return [error.code, str(error)]


@app.workflow
async def idling(): ...
