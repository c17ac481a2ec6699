"""A shop whose code a test can replace, and whose provider lists every charge that it makes."""

from contextlib import asynccontextmanager

import pytest

import forkflow
from forkflow import ForkRefused
from forkflow_workers import Worker
from tests.support import ended, forever


class Declined(Exception):
    pass


class Shop:
    """`before` and `after` hold, by customer, what the next attempts raise before or after the provider charges."""

    def __init__(self, client, url):
        self.client, self.url = client, url
        self.charges, self.refunds, self.keys, self.notes = [], [], [], []
        self.before, self.after = {}, {}
        self.is_broken = True  # `ship` fails

    async def take(self, customer):
        self.keys.append(forkflow.current().idempotency_key)
        await _meet(self.before.get(customer))
        self.charges.append(customer)
        receipt = f"{customer}-{len(self.charges)}"
        await _meet(self.after.get(customer))
        return receipt

    def write(self, body, version="v1", **options):
        """Make a new app, in which `body` is the workflow `order`. The options are those of `charge`."""
        self.app = app = forkflow.App(version=version)

        @app.step(**{"name": "charge", "once": True, **options})
        async def charge(customer, cents=100):
            return await self.take(customer)

        @app.step(once=True, undoes=charge if charge.once else ())
        async def refund(what):
            self.refunds.append(what)

        @app.step(name="note")
        async def note(text):
            self.notes.append(text)
            return text

        @app.step(name="ship")
        async def ship():
            if self.is_broken:
                raise ValueError("The warehouse is closed")

        @app.workflow(name="pay")
        async def pay(customer, cents=100):
            return await charge(customer, cents)

        self.charge, self.refund, self.note, self.ship, self.pay = charge, refund, note, ship, pay
        self.order = app.workflow(name="order")(body)
        return app

    def deploy(self, body, version="v1", **options):
        return Worker(self.write(body, version, **options), self.url)

    def worker(self):
        return Worker(self.app, self.url)

    def charging(self, *customers, cents=100):
        """A workflow that charges each in turn, ships, and returns the receipts."""

        async def order():
            receipts = [await self.charge(customer, cents) for customer in customers]
            await self.ship()
            return receipts

        return order

    async def run(self, id="order"):
        return await ended(await self.client.start(self.order(), id=id))

    @asynccontextmanager
    async def failed(self, body=None, **options):
        """Run `order` to a failure, mend `ship`, and keep the worker. Without a body, it is the app last written."""
        async with self.deploy(body, **options) if body else self.worker():
            info = await self.run()
            assert info.status == "ERROR", info
            self.is_broken = False
            yield info

    async def fail(self, body=None, **options):
        async with self.failed(body, **options) as info:
            return info

    async def fork(self, *arguments, id="order", **options):
        """Fork the latest fork, and wait for the end."""
        latest = await self.client.handle(id).latest()
        return await ended(await self.client.fork(latest.id, *arguments, **options))

    async def refusal(self, *arguments, id="order", **options):
        with pytest.raises(ForkRefused) as raised:
            await self.client.fork(id, *arguments, **options)
        return raised.value

    async def follow(self, error, option, result=None, id="order"):
        """Fork as the simplest remedy with this option says, with `result` in its blanks."""
        remedy = min((each for each in error.remedies if option in each.options), key=lambda each: len(each.options))
        options = dict(remedy.options)
        if options.get("results"):
            options["results"] = {key: result if value is ... else value for key, value in options["results"].items()}
        return await self.fork(id=remedy.workflow_id or id, **options)

    async def states(self, step="charge"):
        return [each.state for each in await self.client.effects("order") if each.step == step]


async def _meet(faults):
    if faults:
        if (fault := faults.pop(0)) == "hang":
            await forever()
        raise fault


def stop_of(info):
    """The name of the error with which the workflow ended."""
    assert info.error, f"It ended as {info.status}, with {info.result!r}"
    return info.error.type.rpartition(".")[2]


def result_of(info):
    assert info.status == "SUCCESS", info.error
    return info.result


@pytest.fixture(name="shop")
def shop_fixture(client, url):
    return Shop(client, url)
