"""The app that worker processes run in tests. Each side effect is a line in the file that EFFECTS names."""

import asyncio
import multiprocessing
import os
import time
from pathlib import Path

import forkflow

app = forkflow.App(version="v1")


def effect(text):
    with Path(os.environ["EFFECTS"]).open("a") as effects:
        effects.write(f"{text}\n")


async def gate():
    while not Path(os.environ["EFFECTS"]).with_name("gate").exists():
        await asyncio.sleep(0.01)


@app.step
async def mark(text):
    effect(text)
    return os.getpid()


@app.step
async def wait_at_gate(text):
    effect(text)
    await gate()
    return os.getpid()


@app.step(once=True)
async def charge(text):
    effect(text)
    await gate()
    return "charged"


@app.step
def block_for_good(text):
    effect(text)
    os.read(os.pipe()[0], 1)


@app.step
async def exit_process():
    effect("exit")
    os._exit(9)


@app.step(retry=forkflow.Retry(attempts=3, delay=1, backoff=1))
async def always_fail():
    effect(f"attempt {forkflow.current().attempt}")
    raise ValueError("still down")


@app.step
async def block_the_loop():
    effect("blocking")
    time.sleep(120)


@app.step
def use_a_pool():
    with multiprocessing.get_context("fork").Pool(2) as pool:  # leaving it sends SIGTERM to its processes
        return next(pool.imap(time.sleep, [0, 120, 120]))


@app.step
async def leave_a_thread():
    asyncio.get_running_loop().run_in_executor(None, time.sleep, 120)


@app.workflow
async def blocking():
    await block_the_loop()


@app.workflow
async def untidy():
    await use_a_pool()
    await leave_a_thread()


@app.workflow
async def quick(name):
    return await mark(name)


@app.workflow
async def gated(name):
    return [await mark(f"{name} before"), await wait_at_gate(f"{name} at gate"), await mark(f"{name} after")]


@app.workflow
async def charging():
    return await charge("charge")


@app.workflow
async def endless():
    await block_for_good("blocked")


@app.workflow
async def poison():
    await mark("poison begins")
    await exit_process()


@app.workflow
async def retrying():
    await always_fail()
