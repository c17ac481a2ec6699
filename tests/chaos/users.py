"""Those who use the engine meanwhile: an application that starts orders, and operators who recover failures."""

import asyncio
from contextlib import suppress
from itertools import islice

import forkflow
from forkflow import Filter
from tests.chaos import workload

FORK_REASON = "The outage is over"
_BATCH = 20
_UNRECOVERED = Filter(unrecovered=True)


async def insist(call, *arguments, **options):
    """A client gives up after half a minute of outages, and its caller then asks again."""
    while True:
        with suppress(forkflow.DatabaseUnavailable):
            return await call(*arguments, **options)


class Application:
    def __init__(self, client, seed):
        self._client, self._orders = client, workload.orders(seed)
        self._has_more = asyncio.Event()
        self.allowed = 0
        self.acknowledged = []
        self.is_idle = True

    def allow(self, count):
        self.allowed += count
        self.is_idle = False
        self._has_more.set()

    async def run(self):
        while await self._has_more.wait():
            while count := min(self.allowed - len(self.acknowledged), _BATCH):
                orders = dict(islice(self._orders, count))
                await insist(self._client.start_many, orders.values())
                self.acknowledged += orders
                await asyncio.gather(*(self._send(order) for order in orders if workload.kind_of(order) == "listen"))
                await asyncio.sleep(0.01)
            self.is_idle = True
            self._has_more.clear()

    async def _send(self, order):
        for parcel in workload.PARCELS:
            await insist(self._client.send, order, workload.TOPIC, parcel, key=str(parcel))


class Operators:
    """Two people on call who don't talk to each other, and run the same scripts over and over."""

    def __init__(self, clients, ledger):
        self._clients, self._ledger = clients, ledger
        self.recoveries = []

    async def run(self):
        first, second = self._clients
        while True:
            if failures := await insist(self._find_failures):
                async with asyncio.TaskGroup() as tasks:
                    for script in (
                        (self._recover, first, _UNRECOVERED),
                        (self._recover, second, _UNRECOVERED),
                        (self._recover, second, Filter(unrecovered=True, workflow="rebill"), "quote"),
                        *((self._fork, failure.id) for failure in failures[:2]),
                        *((self._settle, failure) for failure in failures if failure.error.type != "Outage"),
                    ):
                        tasks.create_task(insist(*script))
            await asyncio.sleep(0.5)

    async def _find_failures(self):
        return [failure async for failure in self._clients[0].list(_UNRECOVERED)]

    async def _recover(self, client, filter, from_step=None):
        recovery = await client.fork_many(filter, from_step, reason=FORK_REASON)
        self.recoveries.append(recovery)
        await recovery.enqueued()

    async def _fork(self, id, **options):
        with suppress(forkflow.ForkRefused, forkflow.NotFound):  # the other came first, or it needs settling
            await self._clients[0].fork(id, reason=FORK_REASON, **options)

    async def _settle(self, failure):
        if any((step.name, step.status) == ("charge", "UNKNOWN") for step in await self._clients[0].steps(failure.id)):
            if self._ledger.void(failure.id):
                await self._fork(failure.id, results={"charge": f"charge({failure.input['order']})"})
            else:
                await self._fork(failure.id, rerun=["charge"])
