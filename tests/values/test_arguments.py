"""What steps are given: iterators, services, and annotations that only type checkers import."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import pytest

import forkflow
from forkflow.values.codec import Codec
from forkflow.values.digest import digests_of_call
from forkflow_workers import Worker

if TYPE_CHECKING:
    from decimal import Decimal


@dataclass
class Price:
    amount: Decimal


@dataclass
class Service:
    lock: Any
    token: str


class Priced(Protocol):
    amount: int


def test_annotations_resolve_when_only_type_checkers_import_their_names(app):
    @app.workflow
    async def quote(price: Price, tax: Decimal) -> None:
        pass

    loaded = quote.inputs.load('{"price": {"amount": "1.5"}, "tax": "2"}')
    assert repr(loaded) == "{'price': Price(amount=Decimal('1.5')), 'tax': Decimal('2')}"


def test_a_protocol_is_accepted_as_an_annotation():
    assert Codec(Priced, "", "").round_trip({"amount": 1})[1] == {"amount": 1}


def test_the_state_of_a_service_is_no_part_of_its_methods_digests():
    one, two = (digests_of_call("", {"self": Service(threading.Lock(), token), "id": 1}, {}) for token in "ab")
    assert one.value == two.value
    assert one.earlier != two.earlier


async def test_a_step_refuses_a_generator(app, client, url):
    @app.step
    async def add_up(amounts):
        return sum(amounts)

    @app.workflow
    async def total():
        return await add_up(cents for cents in (1, 2))

    async with Worker(app, url):
        with pytest.raises(forkflow.InvalidArgument, match="Pass a list"):
            await (await client.start(total())).result(timeout=20)
