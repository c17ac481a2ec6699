"""Digests, idempotency keys and child ids, as format 1 computed them.

Stored histories and providers hold these values. If one changes, live workflows mismatch or an effect repeats, so
fix the code and never the literal. A key or an id depends on row numbers, which start at 1 in each test's database.
"""

import asyncio
from collections import OrderedDict, deque
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from ipaddress import ip_address
from pathlib import PurePosixPath
from typing import NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
import pytest

import forkflow
from forkflow_workers import Worker
from tests.support import ended

DIGESTS_IN_ORDER = "SELECT digest FROM forkflow.checkpoint WHERE status = 'SUCCESS' ORDER BY seq"
BERLIN = ZoneInfo("Europe/Berlin")


class Tier(Enum):
    PAID = "paid"


class Point(NamedTuple):
    x: int
    y: int


@dataclass
class Line:
    cents: int
    currency: str = "EUR"


class Customer(pydantic.BaseModel):
    name: str
    lines: list[Line]
    country: str = "DE"


# A digest, and the arguments that have it.
DIGESTS = [
    (6732319705592318547, [None]),
    (-1206525692564290027, [True]),
    (-7120782174556962532, [1]),
    (688131663524872028, [-(2**63)]),
    (-2797049799737052524, [2**70]),
    (4824929394212282955, [1.0]),
    (-799440013947053686, [1e-7]),
    (8819219793035537095, [float("nan")]),
    (8369209870228969272, [float("-inf")]),
    (-1242101650705004392, [""]),
    (9165162891925310183, ["paid", Tier.PAID]),
    (4330906814892785994, ['żółw 🐢 "\\\n']),
    (-8176332571287542850, ["a\x00b"]),
    (5806521952512001998, ["\ud800"]),
    (-4145958374479979357, ["x" * 1000]),
    (-22983065406923264, ["bill-c42", "bill-c42~fork31"]),
    (-281289661438198195, [{"ids": ["a", "b~forked"]}, {"ids": ["a~fork7", "b~forked"]}]),
    (3907996726535406969, [b"\x00\xff", bytearray(b"\x00\xff")]),
    (4558249416982777668, [Decimal("12.50")]),
    (-6009317551755692898, [UUID(int=1)]),
    (-2404294450632623887, [date(2026, 12, 1)]),
    (-8698368578811382719, [time(9, 30)]),
    (2955270316966146156, [datetime(2026, 12, 1, 9)]),
    (-3880272662621435507, [datetime(2026, 12, 1, 9, tzinfo=UTC)]),
    (2270588187158762622, [datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=BERLIN)]),
    (-1796296444980227847, [timedelta(-1, 2, 3)]),
    (6794425730977680519, [[1, 2], deque([1, 2])]),
    (-6531392448115573235, [(1, 2)]),
    (-4158227805966633743, [{"a", "b", 3}]),
    (-2894293063409304415, [frozenset({"a", "b", 3})]),
    (9063816519321095646, [{"x": 1, "y": 2}, {"y": 2, "x": 1}, OrderedDict(y=2, x=1), Point(1, 2)]),
    (6048964671565567773, [{1: "a", (2, 3): "b"}, {(2, 3): "b", 1: "a"}]),
    (377711579668171220, [{"$decimal": "1"}]),
    (-1016725337358399974, [Line(5), Line(5, "EUR"), {"cents": 5}]),
    (6847662464621051841, [Line(5, "USD")]),
    (4882933498953333823, [Customer(name="Zoë", lines=[Line(5)]), Customer(name="Zoë", lines=[Line(5)], country="DE")]),
    (8428419105969278803, [Customer(name="Zoë", lines=[], country="PL")]),
    (-317934930106235952, [Fraction(1, 3)]),
    (-9149675821043817158, [PurePosixPath("a/b")]),
    (-1697910404628202232, [ip_address("192.0.2.1")]),
    (-7833503709921256426, [object()]),
]


@pytest.fixture
def keys():
    return []


@pytest.fixture
def charge(app, keys):
    @app.step(once=True)
    async def charge(cents):
        keys.append(forkflow.current().idempotency_key)

    return charge


@pytest.fixture
def prepare(app):
    @app.step
    async def prepare():
        pass

    return prepare


async def run(app, url, client, call, id="pinned"):
    async with Worker(app, url):
        return await (await client.start(call, id=id)).result(timeout=30)


async def test_digests_of_values(app, url, client, sql):
    @app.step
    async def take(value):
        pass

    @app.workflow
    async def take_all():
        for _, values in DIGESTS:
            for value in values:
                await take(value)

    await run(app, url, client, take_all())
    pinned = [(value, digest) for digest, values in DIGESTS for value in values]
    stored = [row["digest"] for row in await sql.fetch(DIGESTS_IN_ORDER)]
    assert [(value, digest) for (value, _), digest in zip(pinned, stored, strict=True)] == pinned


async def test_digests_of_parameters(app, url, client, sql):
    @app.step
    async def pay(customer, cents=100, *more, currency="EUR", **extra):
        pass

    @app.transaction
    async def book(connection, customer):
        pass

    @app.workflow
    async def calls():
        await pay("c42")
        await pay(currency="EUR", cents=100, customer="c42")
        await book("c42")
        await pay("c42", 5)
        await pay("c42", 5, 6, currency="USD", note="late")

    await run(app, url, client, calls())
    assert [row["digest"] for row in await sql.fetch(DIGESTS_IN_ORDER)] == [
        -429078394275938962,
        -429078394275938962,
        -429078394275938962,
        -1220439299997235066,
        -7259002529352999026,
    ]


async def test_digests_of_built_in_calls(app, url, client, sql):
    @app.workflow
    async def calls():
        await forkflow.sleep(0)
        await forkflow.now()
        await forkflow.uuid()
        await forkflow.send("pinned", "topic", 1)
        await forkflow.receive("topic")
        await forkflow.publish("state", 1)
        await forkflow.emit("stream", 1)

    await run(app, url, client, calls())
    assert [row["digest"] for row in await sql.fetch(DIGESTS_IN_ORDER)] == [
        -6215175195145305139,
        -6215175195145305139,
        -6215175195145305139,
        9071771517636325515,
        -3198777304206851911,
        -223441538664306626,
        -1888543890792871872,
    ]


async def test_keys_of_calls_and_tasks(app, url, client, charge, keys):
    @app.workflow
    async def bill():
        async def in_task():
            await charge(1)

        await charge(1)
        await charge(1)
        await charge(2)
        await asyncio.create_task(in_task())

    await run(app, url, client, bill())
    assert keys == [
        "1012c72c-c8bb-473c-8d81-24de482d7a43",
        "35c08436-efba-4b22-802c-b227fd136c73",
        "fadf9d1a-2860-4acf-88ba-bf7705718bc3",
        "2db9e0b8-8b7b-453a-a54b-b8e0cf702b1c",
    ]


@pytest.mark.parametrize(
    ("id", "pinned"),
    [
        pytest.param(
            "c42",
            [
                "01e88f20-adf8-4208-a12b-6f5686f20b30",
                "beeeabd5-5147-4bc0-b2e4-9471dd4fc728",
                "f0cfedfb-9c5c-4770-b4d6-9293de20daf4",
            ],
            id="ascii",
        ),
        pytest.param(
            "顧客-🐢",
            [
                "88d537e5-3d13-415a-a5a5-8c515f201f21",
                "f7f7bfce-d1de-41a8-a5c0-c20f561cbbc8",
                "6db3b1fb-6d86-4123-8b63-eebf5becb6ef",
            ],
            id="non-ascii",
        ),
        pytest.param(
            "é" * 255,
            [
                "795fc340-160c-4b01-b4a4-8571bea6a07b",
                "5448b4b2-fecf-4bef-822a-05c1d364cb2b",
                "752ec2f2-d8cc-46f3-bde2-6257342f1fab",
            ],
            id="longest",
        ),
    ],
)
async def test_keys_of_a_success_and_its_repeats(app, url, client, prepare, charge, keys, id, pinned):
    @app.workflow
    async def bill():
        await prepare()
        await charge(1)

    async with Worker(app, url):
        handle = await client.start(bill(), id=id)
        for _ in range(2):
            await ended(handle)
            handle = await client.fork(handle.id, from_step="prepare", rerun=["charge"])
        await ended(handle)
    assert keys == pinned


async def test_ids_and_keys_of_children(app, url, client, charge, keys):
    @app.workflow
    async def leaf():
        await charge(1)
        return forkflow.current().workflow_id

    @app.workflow
    async def middle():
        return await leaf()

    @app.workflow
    async def root():
        spawned = await forkflow.spawn(leaf())
        return [await spawned.result(), await leaf(), await middle(), await leaf().options(id="named")]

    assert await run(app, url, client, root()) == [
        "pinned~child1.b8eae9880c7704ab",
        "pinned~child1.f0df99df3e1ffc5e",
        "pinned~child4.b8eae9880c7704ab",
        "named",
    ]
    assert keys == [
        "db6a37b9-9751-4aae-a53d-522fc7b22170",
        "7ed71e8b-7d19-4f53-94f8-d8681b3deb66",
        "8cd55f79-3ebc-4fbf-99da-771b640039d1",
        "ff85d919-3c30-47de-bad6-23bb42fd1fb5",
    ]


async def test_id_of_a_child_of_the_longest_id(app, url, client):
    @app.workflow
    async def leaf():
        return forkflow.current().workflow_id

    @app.workflow
    async def root():
        return await leaf()

    assert await run(app, url, client, root(), id="é" * 255) == "é" * 180 + "~child1.b8eae9880c7704ab"
