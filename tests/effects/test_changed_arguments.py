"""A workflow changes an object after it has passed it to an effect. The effect keeps what the ledger has."""

import asyncio
from dataclasses import dataclass

import pydantic
import pytest

from forkflow import NotApplied, Retry
from forkflow_workers import Worker
from tests.effects.shop import result_of
from tests.support import ended


class Model(pydantic.BaseModel):
    id: int


@dataclass
class Data:
    id: int


def fields(invoice):
    return invoice if isinstance(invoice, dict) else vars(invoice)


@pytest.mark.parametrize("kind", [Model, Data, dict])
@pytest.mark.parametrize("options", [{"once": True}, {"once_per": "invoice.id"}], ids=str)
async def test_one_object_serves_several_calls(app, client, url, kind, options):
    charges, tried = [], set()

    @app.step(retry=Retry(2, delay=0), **options)
    async def charge(invoice):
        id, fields(invoice)["id"] = fields(invoice)["id"], 0
        if id not in tried:
            tried.add(id)
            raise ConnectionError
        charges.append(id)
        return id

    @app.workflow
    async def bill():
        invoice, calls = kind(id=0), []
        for id in (1, 2, 3):
            fields(invoice)["id"] = id
            calls.append(charge(invoice) if id == 1 else charge(invoice=invoice))
        return await asyncio.gather(*calls)

    async with Worker(app, url):
        first = await client.start(bill())
        assert result_of(await ended(first)) == [1, 2, 3]
        assert result_of(await ended(await client.fork(first.id, from_step=0))) == [1, 2, 3]
    assert sorted(charges) == [1, 2, 3]


async def test_verify_asks_about_what_was_charged(app, client, url):
    charges = []

    @app.step(once=True)
    async def charge(invoice):
        charges.append(invoice.id)
        invoices[0].id = 2  # as another task of the workflow might by now
        raise TimeoutError

    @charge.verify(delay=0)
    async def find_charge(invoice):
        if invoice.id not in charges:
            raise NotApplied
        return invoice.id

    invoices = [Data(1)]

    @app.workflow
    async def bill():
        return await charge(invoices[0])

    async with Worker(app, url):
        assert result_of(await ended(await client.start(bill()))) == 1
    assert charges == [1]
