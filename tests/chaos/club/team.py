"""Those who use the club's app meanwhile: they start its workflows, send them messages and cancel them."""

import asyncio
import random
import time
from contextlib import suppress
from itertools import count

import forkflow
from forkflow import Call, Filter
from tests.chaos.users import insist

ENDLESS = "member-endless"
FEW_ROWS = 10

_ORDER_SECONDS = 0.15
_RESIDENTS = 10  # sleepers that stay through every deploy
_MONTHS = 3
_ENDLESS_ROWS = """
    SELECT (SELECT count(*) FROM club.checkpoint WHERE checkpoint.run = run.key)
        + (SELECT count(*) FROM club.effect WHERE root = run.key)
        + (SELECT count(*) FROM club.message WHERE mailbox = run.key)
        + (SELECT count(*) FROM club.run AS child WHERE parent = run.key)
    FROM club.run WHERE id = $1
"""
_ENDLESS_MONTH = "SELECT max(continued) FROM club.run WHERE starts_with(id, $1) AND parent IS NULL"


class Team:
    def __init__(self, client, observer, plan):
        self.client, self._observer, self._patience = client, observer, plan.patience
        self._chance = random.Random(plan.seed)
        self._closing, self._closed = asyncio.Event(), asyncio.Event()
        self.release = 0
        self.orders = {}  # those that were acknowledged, each with how many months it was sent
        self.last_tick = self.endless_rows = None

    async def run(self):
        async with asyncio.TaskGroup() as tasks:
            on_call = tasks.create_task(self._fork_crashes())
            async with asyncio.TaskGroup() as orders:
                orders.create_task(self._endless())
                for number in range(_RESIDENTS):
                    orders.create_task(self._sleeper(f"sleeper-resident{number}", self._closing.wait()))
                for number in count():
                    if self._closing.is_set():
                        break
                    orders.create_task(self._order(number, random.Random(self._chance.random())))
                    await asyncio.sleep(_ORDER_SECONDS)
            await self._stop_the_schedule()
            await self._until("SELECT NOT EXISTS (SELECT FROM club.run)")
            on_call.cancel()
        self._closed.set()

    async def close(self):
        """Let every workflow end, and wait for retention."""
        self._closing.set()
        await self._closed.wait()

    async def _order(self, number, chance):
        order = f"{(kind := chance.choice(['saga', 'saga', 'trip', 'sleeper', 'member']))}-{number}"
        if kind == "sleeper":
            return await self._sleeper(order, asyncio.sleep(chance.uniform(0, 8)))
        await self._start(order)
        if kind == "saga":
            await asyncio.sleep(chance.choice([0, 0.05, 0.2, 2]))
            await _ask(self.client.cancel, order)
        elif kind == "trip":
            await self._send(order, "go", None)
        else:
            for _ in range(_MONTHS):
                await self._next_month(order, chance.uniform(0, 2))
            await self._send(order, "month", None)
        return None

    async def _sleeper(self, order, waiting):
        await asyncio.gather(self._start(order), waiting)
        await self._send(order, "go", None)

    async def _endless(self):
        await self._start(ENDLESS)
        while not self._closing.is_set():
            await self._next_month(ENDLESS, 1)
            await self._until(f"SELECT coalesce(({_ENDLESS_MONTH}), 0) = {self.orders[ENDLESS]}", ENDLESS)
        await self._until(f"SELECT ({_ENDLESS_ROWS}) <= {FEW_ROWS}", ENDLESS)
        self.endless_rows = await self._observer.value(_ENDLESS_ROWS, ENDLESS)
        await self._send(ENDLESS, "month", None)

    async def _start(self, order):
        await insist(self.client.start, Call(order.partition("-")[0], order=order), id=order)
        self.orders[order] = 0

    async def _next_month(self, order, seconds):
        await asyncio.sleep(seconds)
        await self._send(order, "month", self.orders[order])
        self.orders[order] += 1

    async def _send(self, order, topic, value):
        await _ask(self.client.send, order, topic, value, key=f"{topic} {value}")

    async def _stop_the_schedule(self):
        self.last_tick = int(time.time())
        await self._until("SELECT bool_and(next_at > to_timestamp($1)) FROM club.schedule", self.last_tick)
        await insist(self.client.schedule("beat").pause)

    async def _fork_crashes(self):
        """A workflow may be unlucky enough to look like the killer of its workers. No other may fail."""
        while True:
            for group in await insist(self.client.failures):
                assert group.error == "WorkflowCrashed", f"{group.sample_ids} failed: {group.error}: {group.pattern}"
                await insist(self.client.fork_many, group.filter, version=f"release-{self.release}")
            await asyncio.sleep(1)

    async def upgrade(self):
        """Without waiting for the old version's workers to go, as adoption does."""
        with suppress(forkflow.NotFound):  # the database was down for longer than the new worker's lease
            await insist(self.client.upgrade, Filter(), f"release-{self.release}")

    async def _until(self, condition, *arguments):
        """The checker says what is wrong if that never comes."""
        give_up_at = time.monotonic() + self._patience / 2
        while not await self._observer.value(condition, *arguments) and time.monotonic() < give_up_at:
            await asyncio.sleep(0.2)


async def _ask(call, *arguments, **options):
    with suppress(forkflow.NotFound):  # the first try came through, and the workflow has ended and been deleted since
        await insist(call, *arguments, **options)
