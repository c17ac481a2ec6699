"""The app that the workers run. An order's id starts with its kind, and decides all that it does."""

import asyncio
import random
import time
from datetime import timedelta

import forkflow
from tests.chaos.ledger import entering, note

app = forkflow.App(version="v1")

LIMITS = {
    "narrow": {"concurrency": 3},
    "tenants": {"concurrency": 5, "per_key": forkflow.Limit(concurrency=2)},
    "metered": {"rate": forkflow.Rate(12, per=0.4), "per_key": forkflow.Limit(rate=forkflow.Rate(5, per=0.4))},
}
for name, limits in LIMITS.items():
    app.queue(name, **limits)

TOPIC = "parcels"
PARCELS = ["first", "second", "third", None]
CHILDREN = "abc"


class Outage(Exception):
    """The failure that recoveries repair."""


def workflow(function):
    return app.workflow(entering(function))


def fail_at_first(order, share):
    """That share of orders fails until it is forked, and a quarter of their forks fail again."""
    id = forkflow.current().workflow_id
    if random.Random(order).random() < share and ("~fork" not in id or random.Random(id).random() < 0.25):
        raise Outage(order)


def begin(order, after=None):
    label = f"{forkflow.current().step}({order})"
    note("began", label, after)
    return label


def duration(label):
    """Most steps are short. A few outlast the grace period."""
    return random.Random(label).choices([0, 0.02, 0.1, 0.6], [50, 35, 13, 2])[0]


async def work(order, after=None):
    label = begin(order, after)
    await asyncio.sleep(duration(label))
    return label


quote, reserve, pack = (app.step(work, name=name) for name in ("quote", "reserve", "pack"))


@app.step
def print_label(order, after):
    label = begin(order, after)
    time.sleep(duration(label))
    return label


@app.step(retry=forkflow.Retry(attempts=3, delay=0.2, backoff=3))
async def look_up(order):
    label = await work(order)
    if forkflow.current().attempt < 3:
        raise ConnectionError(order)
    return label


@app.step
async def deliver(order, after, failing):
    label = await work(order, after)
    fail_at_first(order, failing)
    return label


@app.step
async def occupy(order):
    label = begin(order)
    await asyncio.sleep(0.02)
    note("ended", label)
    return label


@app.step(once=True)
async def charge(order, after):
    label = await work(order, after)
    fail_at_first(f"card of {order}", 0.05)
    note("charged", label)
    await asyncio.sleep(duration(order))
    return label


async def insert_booking(connection, order):
    label = f"book({order})"
    await connection.execute("INSERT INTO chaos.booking VALUES ($1)", label)
    return label


book = app.transaction(insert_booking, name="book")


@app.transaction(isolation="serializable")
async def book_and_count(connection, order):
    """Contends for a few rows, so it meets serialization failures."""
    await connection.execute("SET LOCAL enable_seqscan = off")  # a scan would make each conflict with all the others
    await connection.execute("UPDATE chaos.till SET total = total + 1 WHERE number = abs(hashtext($1) % 40)", order)
    return await insert_booking(connection, order)


@workflow
async def plain(order):
    return [first := await quote(order), second := await reserve(order, first), await print_label(order, second)]


@workflow
async def parallel(order):
    async def branch(part):
        return [first := await quote(part), await pack(part, first)]

    return await asyncio.gather(branch(f"{order}.a"), branch(f"{order}.b"), look_up(order))


@workflow
async def bill(order):
    quoted = await quote(order)
    charged = await charge(order, quoted)
    return [quoted, charged, await book(order), await deliver(order, charged, 0.25)]


@workflow
async def rebill(order):
    """Some recoveries cut this one at its first step, so its charge and its booking lie beyond the cut."""
    return await bill.function(order)


@workflow
async def counted(order):
    return [await book_and_count(order), await pack(order)]


@workflow
async def nap(order):
    quoted, began, seconds = await quote(order), await forkflow.now(), random.Random(order).choice([0.1, 0.7, 1.5])
    await forkflow.sleep(seconds)
    return [await forkflow.now() - began >= timedelta(seconds=seconds), await pack(order, quoted)]


@workflow
async def listen(order):
    """A failure between the messages makes a fork pick up where its source left off."""
    parcels = [await forkflow.receive(TOPIC)]
    delivered = await deliver(order, None, 0.2)
    while parcels[-1] is not None:
        parcels.append(await forkflow.receive(TOPIC))
    return [parcels, delivered]


@workflow
async def tell(order, to):
    for parcel in PARCELS:
        await forkflow.send(to, TOPIC, parcel)


@workflow
async def converse(order):
    teller = await forkflow.spawn(tell(order, forkflow.current().first_id))
    heard = await listen.function(order)
    await teller.result()
    return heard


@workflow
async def family(order):
    return await asyncio.gather(*(bill(f"{order}.{child}") for child in CHILDREN))


@workflow
async def limited(order):
    return [occupied := await occupy(order), await deliver(order, occupied, 0.1)]


# How many blocks of each kind there are in a round of orders.
MIX = {plain: 5, parallel: 2, bill: 3, rebill: 1, counted: 1, nap: 1, listen: 1, converse: 1, family: 1}
_KINDS = [kind.name for kind, blocks in MIX.items() for _ in range(blocks)] + list(LIMITS)
_BLOCK = 20  # orders of a kind come together, so that limits are reached


def orders(seed):
    """Yields each order's id and call, without end."""
    chance, number = random.Random(seed), 0
    while True:
        for kind in chance.sample(_KINDS, len(_KINDS)):
            for _ in range(_BLOCK):
                number += 1
                order = f"{kind}-{seed}-{number}"
                call = limited(order).options(queue=kind) if kind in LIMITS else app.workflows[kind](order)
                key = {"key": f"tenant {chance.choice('aabc')}"} if "per_key" in LIMITS.get(kind, ()) else {}
                yield order, call.options(id=order, **key)


def kind_of(order):
    return order.partition("-")[0]
