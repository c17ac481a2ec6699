"""Generated code and surveys give exactly what the general walks give, also for values that aren't as annotated."""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum, StrEnum
from typing import Annotated, Any, Literal
from unittest.mock import patch
from uuid import UUID

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import forkflow
from forkflow.values.arguments import describe_arguments
from forkflow.values.bulk import LARGE, Survey
from forkflow.values.codec import Codec
from forkflow.values.digest import digests_of_call
from forkflow.values.snapshot import snapshot, take_copy


class Tier(Enum):
    FREE, PAID = "free", 2


class Word(StrEnum):
    A = "a"


@dataclass(frozen=True)
class Line:
    price: Decimal
    count: int = 1
    note: str | None = "none"


@dataclass(slots=True)
class Tax:
    rate: float
    is_due: bool = True
    tags: list[str] = field(default_factory=list)


class Invoice(pydantic.BaseModel):
    id: UUID
    due: date
    lines: list[Line]
    tier: Tier = Tier.FREE
    discount: Decimal = Decimal(0)


class Order(pydantic.BaseModel):
    invoice: Invoice | None
    taxes: dict[str, Tax] = {}
    kind: Literal["a", "b"] = "a"
    sent: datetime | None = None
    more: Any = None


class Shipment(pydantic.BaseModel):
    sent: datetime | None = None


class Basket(pydantic.BaseModel):
    by_name: dict[str, Invoice | None] = {}
    rows: list[list[Line]] | None = None
    taxes: list[Tax] = []
    codes: dict[str, list[int]] = {}
    tiers: list[Tier] = []


class Checked(pydantic.BaseModel):
    count: int = pydantic.Field(gt=0, alias="n")
    names: list[Annotated[str, pydantic.AfterValidator(str.upper)]]


ODD = [None, True, 1, 2**70, 1.5e18, 1e-7, float("nan"), "é", "\0", "\ud800", "$x", Word.A, Tier.PAID, Decimal("NaN")]
odd = st.sampled_from([*ODD, (1,), [], {"$x": 1}, {1: 2}, {Word.A: 1}, Line(Decimal(1)), object, b"x"])
words, prices = (
    st.sampled_from(["a", "A", "none", "a\n", '"', "\\", "é{}"]),
    st.sampled_from([Decimal(0), Decimal("0.0"), Decimal("1E+3")]),
)


def mostly(usual):
    return st.integers(0, 24).flatmap(lambda number: odd if number == 24 else usual)


def records(build, required, **optional):
    parts = [{name: mostly(each) for name, each in part.items()} for part in (required, optional)]
    return st.fixed_dictionaries(parts[0], optional=parts[1]).map(lambda fields: build(**fields))


times = st.datetimes(timezones=st.sampled_from([None, UTC, timezone(timedelta(hours=1), "CET")]))
lines = records(Line, {"price": prices}, count=st.integers(0, 2), note=st.none() | words)
taxes = records(Tax, {"rate": st.floats()}, is_due=st.booleans(), tags=st.lists(words, max_size=1))
invoices = records(
    Invoice.model_construct,
    {"id": st.uuids(), "due": st.dates(), "lines": st.lists(mostly(lines), max_size=2)},
    tier=st.sampled_from(Tier),
    discount=prices,
)
orders = records(
    Order.model_construct,
    {"invoice": st.none() | invoices},
    taxes=st.dictionaries(words, taxes, max_size=2),
    kind=st.just("b"),
    sent=times,
    more=odd,
)
checked = records(Checked.model_construct, {"count": st.integers(0, 3), "names": st.lists(words, max_size=1)})
rows = st.builds(
    lambda item, at, usual: [{"size": 0.5, "id": at, "more": item if row == at else usual} for row in range(LARGE)],
    odd,
    st.integers(0, LARGE),
    st.sampled_from(["a", ["a"]]),
)
CASES = [(lines, Line), (taxes, Tax), (invoices, Invoice), (orders, Order), (checked, Checked), (rows, list[dict])]
CASES.append((records(Shipment.model_construct, {}, sent=times), Shipment))
baskets = records(
    Basket.model_construct,
    {},
    by_name=st.dictionaries(words, st.none() | invoices, max_size=2),
    rows=st.none() | st.lists(st.lists(lines, max_size=2), max_size=2),
    taxes=st.lists(taxes, max_size=2),
    codes=st.dictionaries(words, st.lists(mostly(st.just(1)), max_size=2), max_size=2),
    tiers=st.lists(st.sampled_from(Tier), max_size=2),
)
CASES += [(baskets, Basket), (st.lists(mostly(lines), max_size=2), list[Line])]


@contextmanager
def only_walks():
    with ExitStack() as stack:
        for name in "digest.plan_of", "snapshot.plan_of", "arguments.plan_of", "codec.exact_codec":
            stack.enter_context(patch(f"forkflow.values.{name}", return_value=None))
        for name in "flatten", "snapshot", "codec":
            stack.enter_context(patch(f"forkflow.values.{name}.LARGE", 10**9))
        yield


def everything_about(value, annotation):
    digests = digests_of_call("", {"a": value}, {})
    found = [{digests.value, *digests.earlier}, describe_arguments("", {"a": value}), repr(snapshot(value))]
    passed = take_copy(digests.copies or {}, value)
    found += [repr(passed), getattr(passed, "model_fields_set", None)]
    for codec in Codec(annotation, "", ""), Codec(annotation, "", "", checked=True):
        try:
            text, copy = codec.round_trip(value)
        except forkflow.UnstorableValue as error:
            found.append(str(error))
        else:
            found += [
                text,
                *((repr(each), getattr(each, "model_fields_set", None)) for each in (copy, codec.load(text))),
            ]
    return found


@settings(max_examples=300)
@given(st.one_of([st.tuples(values, st.just(annotation)) for values, annotation in CASES]))
def test_a_plan_gives_what_a_walk_gives(case):
    with only_walks():
        expected = everything_about(*case)
    assert everything_about(*case) == expected


def test_ordinary_values_take_the_quick_way_and_share_nothing_mutable():
    invoice = Invoice(id=UUID(int=1), due=date(2026, 1, 1), lines=[Line(Decimal(1))])
    order = Order(invoice=invoice, taxes={"a": Tax(0.2)}, more={"b": []})
    for value in invoice, order, Checked(n=1, names=["a"]):
        assert Codec(type(value), "", "")._exact.round_trip(value)[1] == value
    for copy in snapshot(order), Codec(Order, "", "").round_trip(order)[1]:
        for changed in copy.invoice.lines, copy.taxes["a"].tags, copy.more["b"]:
            changed.append(1)
        copy.invoice.tier = Tier.PAID
    assert (len(invoice.lines), order.taxes["a"].tags, order.more) == (1, [], {"b": []})
    assert "tier" not in invoice.model_fields_set
    assert snapshot(empty := [{}] * LARGE)[0] is not empty[0] is not Codec(Any, "", "").round_trip(empty)[1][0]
    table = [{"id": 1, "price": "$5", "tags": []}] * LARGE
    assert Survey(table, 0).json
    assert snapshot(table)[0]["tags"] is not table[0]["tags"]


def test_a_copy_that_is_made_with_the_tree_shares_nothing_mutable_and_serves_once():
    def basket():
        invoice = Invoice(id=UUID(int=1), due=date(2026, 1, 1), lines=[Line(Decimal(1))])
        return Basket(by_name={"a": invoice}, rows=[[Line(Decimal(2))]], taxes=[Tax(0.2)], codes={"a": [1]}, tiers=[])

    original = basket()
    copies = digests_of_call("", {"a": original}, {}).copies
    assert list(copies) == [id(original)]
    for make in [lambda: take_copy(copies, original)] * 2 + [lambda: Codec(Basket, "", "").round_trip(original)[1]]:
        copy = make()
        assert copy == basket()
        for changed in copy.by_name["a"].lines, copy.rows[0], copy.taxes[0].tags, copy.codes["a"], copy.tiers:
            changed.append(1)
        copy.by_name["a"].tier = Tier.PAID
        assert original == basket()
        assert "tier" not in original.by_name["a"].model_fields_set


@pytest.mark.parametrize("item", ["x" * 2**20, {"x" * 2**20: 1}, Line(Decimal(1), note="x" * 2**20)], ids=type)
def test_a_huge_value_is_refused_before_it_is_written(item):
    with pytest.raises(forkflow.UnstorableValue, match="past the limit"):
        Codec(list[type(item)], "", "").round_trip([item] * 100_000)
    with pytest.raises(forkflow.UnstorableValue, match="past the limit"):
        digests_of_call("", {"a": [item] * 100_000}, {})
