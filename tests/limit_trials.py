"""Tries one stated limit just below and far above, under caps: `python -m tests.limit_trials NAME URL`."""

import asyncio
import resource
import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

import forkflow
from forkflow import Call, Filter
from forkflow.limits import MAX_DURATION, MAX_INTEGER, MAX_NAME_LENGTH, MAX_NESTING, MAX_STEPS, MAX_VALUE_BYTES
from forkflow_workers import Worker
from tests.support import ended, until_status

CAPS = {resource.RLIMIT_DATA: 2**30, resource.RLIMIT_CPU: 60}
TRIALS = {}

app = forkflow.App()


def trial(function):
    TRIALS[function.__name__] = function


def nested(levels):
    value = []
    for _ in range(levels - 1):
        value = [value]
    return value


def doubled(times):
    value = ["x" * 1000]
    for _ in range(times):
        value = [value, value]
    return value


VALUES = {
    "largest": lambda: "x" * (MAX_VALUE_BYTES - 100),
    "deepest": lambda: nested(MAX_NESTING - 1),
    "long text": lambda: "x" * 8 * MAX_VALUE_BYTES,
    "shared text": lambda: dict.fromkeys(map(str, range(100_000)), "x" * 2**20),
    "shared keys": lambda: [{"x" * 2**20: 1}] * 100_000,
    "bytes": lambda: bytes(16 * MAX_VALUE_BYTES),
    "integer": lambda: 1 << 32 * MAX_VALUE_BYTES,
    "shared integers": lambda: [1 << 2**20] * 100_000,
    "shared decimals": lambda: [Decimal("1" * 2**20)] * 100_000,
    "shared lists": lambda: doubled(60),
    "abyss": lambda: nested(100_000),
}


@app.step
async def make(name):
    return VALUES[name]()


@app.step
async def take(value):
    pass


@app.workflow
async def carry(name, where):
    if where == "step's result":
        await make(name)
    if where == "step's argument":
        await take(VALUES[name]())
    if where == "published value":
        await forkflow.publish("key", VALUES[name]())
    return VALUES[name]() if where == "result" else None


@app.workflow
async def echo(value):
    return value


@app.workflow
async def count_to(number):
    for start in range(0, number, 500):
        await asyncio.gather(*map(take, range(start, start + 500)))


@app.workflow
async def hoard():
    while True:
        await make("largest")


@app.workflow
async def sleep_for(seconds):
    await forkflow.sleep(seconds)


@app.workflow
async def fail_at_length():
    raise ExceptionGroup("all", [ValueError("x" * MAX_VALUE_BYTES)] + [KeyError(n) for n in range(100_000)])


app.schedule("* * * * * *", echo(1), name="each second")


@trial
async def values(client):
    places = ("step's result", "step's argument", "published value", "result")
    for name in ("largest", "deepest"):
        assert await (await client.start(echo(VALUES[name]()))).result() == VALUES[name]()
        for where in places[:3]:
            await (await client.start(carry(name, where))).result()
    target = (await client.start(Call("unknown"))).id
    for name in list(VALUES)[2:]:
        limit = "limit of 100 levels" if name == "abyss" else "limit of 32 MiB"
        for where in places:
            error = (await ended(await client.start(carry(name, where)))).error
            assert limit in error.message, (name, where, error.type, error.message)
        for use in (lambda value: client.start(echo(value)), lambda value: client.send(target, "topic", value)):
            with pytest.raises(forkflow.UnstorableValue, match=limit):
                await use(VALUES[name]())


@trial
async def steps(client):
    handle = await client.start(count_to(10**12))
    with pytest.raises(forkflow.LimitExceeded, match="limit of 100,000 steps"):
        await handle.result()
    assert await client.count_steps(handle.id) == MAX_STEPS


@trial
async def history(client):
    handle = await client.start(hoard())
    with pytest.raises(forkflow.LimitExceeded, match="limit of 512 MiB"):
        await handle.result()
    assert await client.count_steps(handle.id) == 17  # sixteen fit, and the limit stops the call after the next


@trial
async def errors(client):
    error = (await ended(await client.start(fail_at_length()))).error
    assert error.type == "ExceptionGroup"
    assert len(error.traceback) < 70_000


@trial
async def names_numbers_and_durations(client):
    longest = "n" * MAX_NAME_LENGTH
    handle = await client.start(
        echo(1), id=longest, queue=longest, key=longest, priority=MAX_INTEGER, timeout=MAX_DURATION
    )
    await handle.result()
    assert await (await client.fork(longest)).result() == 1
    await client.queue(longest).update(concurrency=MAX_INTEGER, rate=forkflow.Rate(MAX_INTEGER, per=MAX_DURATION))
    await (await client.start(echo(1), queue=longest, priority=-MAX_INTEGER)).result()
    await client.start(echo(1), delay=MAX_DURATION)
    await until_status(client, (await client.start(sleep_for(MAX_DURATION))).id, "WAITING")
    assert await client.purge(Filter(), older_than=MAX_DURATION) == 0

    too_much = dict.fromkeys(("id", "queue", "version", "key", "dedupe"), "n" * 10**8)
    for name, value in (too_much | {"priority": 10**100, "delay": 1e300, "timeout": timedelta.max}).items():
        with pytest.raises(forkflow.InvalidArgument, match=r"255 characters|2147483647|100 years") as caught:
            await client.start(echo(1), **{name: value})
        assert len(str(caught.value)) < 200
    assert "100 years" in (await ended(await client.start(sleep_for(float("inf"))))).error.message


@trial
async def backfill(client):
    await client.queue("default").pause()
    schedule, start = client.schedule("each second"), datetime(2020, 1, 1, tzinfo=UTC)
    assert len(await schedule.backfill(start, start + timedelta(seconds=99_999))) == 100_000
    with pytest.raises(forkflow.InvalidArgument, match="limit of 100,000 ticks"):
        await schedule.backfill(start, start + MAX_DURATION)


async def main(name, url):
    async with forkflow.connect(url) as client, Worker(app, url):
        await client.schedule("each second").pause()
        await TRIALS[name](client)


if __name__ == "__main__":
    for kind, cap in CAPS.items():
        resource.setrlimit(kind, (cap, cap))
    asyncio.run(main(*sys.argv[1:]))
