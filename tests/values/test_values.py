"""Values and exceptions come back exactly, or are refused with the field's name."""

import enum
import errno
import json
import subprocess
import sys
import threading
from collections import OrderedDict
from dataclasses import InitVar, dataclass, field, make_dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, TypedDict, TypeVar
from zoneinfo import ZoneInfo

import pydantic
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import forkflow
from forkflow.limits import MAX_VALUE_BYTES
from forkflow.values.codec import Codec
from forkflow.values.digest import digest_arguments
from forkflow.values.exceptions import dump_exception, load_exception
from forkflow_workers import Worker
from tests.support import ended

T = TypeVar("T")

text = st.text(st.characters() | st.sampled_from("\0\ud800\udc00$\\"), max_size=6) | st.sampled_from(
    ["$decimal", "$dict", "$class", "$unset", "\\u0000"]
)
zones = st.sampled_from([None, UTC, ZoneInfo("Europe/Berlin"), timezone(timedelta(hours=-3, seconds=7))])
hashable = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.integers(-(2**80), 2**80)
    | text
    | st.binary(max_size=5)
    | st.uuids()
    | st.dates()
    | st.timedeltas()
    | st.floats(allow_nan=False)
)
scalars = hashable | st.floats() | st.decimals() | st.datetimes(timezones=zones) | st.times(timezones=zones)
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(text | hashable | st.tuples(hashable), inner, max_size=3)
        | st.sets(hashable, max_size=3)
        | st.frozensets(hashable, max_size=3)
    ),
    max_leaves=12,
)


def spelled(value):
    """Like repr, which tells types apart and makes NaN equal itself, but with sets in order."""
    if type(value) in (set, frozenset):
        return type(value), sorted(map(repr, value))
    if type(value) in (list, tuple):
        return type(value), [spelled(item) for item in value]
    if type(value) is dict:
        return [(spelled(key), spelled(item)) for key, item in value.items()]
    return repr(value)


def trip(value, annotation=Any):
    codec = Codec(annotation, "The result of step 'work'", "result")
    stored, first = codec.round_trip(value)
    assert spelled(first) == spelled(value)
    return codec.load(stored)


@given(values)
@example({1: "a", "1": "b"})
@example({"$decimal": "1"})
@example(datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")))
@example([-0.0, 1.0, 1, True, 2**63, -(2**63), "\ud83d\ude00"])
@settings(max_examples=500)
def test_plain_values_come_back_exactly(value):
    assert spelled(trip(value)) == spelled(value)


def test_an_integer_with_too_many_digits_to_print_comes_back():
    assert Codec(int, "", "").round_trip(-(10**5000))[1] == -(10**5000)


@given(st.lists(values, min_size=1, max_size=5))
@settings(max_examples=40)
async def test_plain_values_come_back_through_the_database_and_its_views(client, url, sql, batch):
    app = forkflow.App()

    @app.step
    async def echo(value):
        return value

    @app.workflow
    async def flow(value):
        return await echo(value)

    async with Worker(app, url):
        handles = await client.start_many(flow(value) for value in batch)
        assert [spelled(await handle.result()) for handle in handles] == [spelled(value) for value in batch]
    for handle, value in zip(handles, batch, strict=True):
        assert spelled((await handle.steps())[0].result) == spelled(value)
        assert handle.id in [info.id async for info in client.list(forkflow.Filter(input={"value": value}))]
    assert await sql.fetch("SELECT result, input ->> 'value' FROM forkflow.workflows")


class Colour(enum.StrEnum):
    RED = "red"


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


@dataclass(frozen=True)
class Money:
    amount: Decimal
    colour: Colour = Colour.RED


@dataclass
class Approved:
    reason: str


@dataclass
class Rejected:
    reason: str


@dataclass
class Tree:
    children: "list[Tree]"


@dataclass
class Page(Generic[T]):
    items: list[T]


@dataclass
class Doubling:
    number: int
    extra: InitVar[int] = 0
    total: int = field(init=False)

    def __post_init__(self, extra):
        self.number *= 2
        self.total = self.number + extra


class Point(NamedTuple):
    x: int
    price: Money | None = None


class Row(TypedDict):
    price: Money


class Order(pydantic.BaseModel):
    order_id: int = pydantic.Field(alias="orderId")
    price: Money
    link: pydantic.HttpUrl | None = None
    folder: Path = Path()
    parent: "Order | None" = None
    notes: dict[int, tuple[float, ...]] = {}


class Shouting(pydantic.BaseModel):
    text: str

    @pydantic.field_validator("text")
    @classmethod
    def exclaim(cls, text):
        return f"{text}!"


class Secret(pydantic.BaseModel):
    token: pydantic.SecretStr


EURO = Money(Decimal("1.10"))
ORDER = Order(orderId=1, price=EURO, link="https://example.com/a", folder="/a", notes={1: (1.5,)})


@pytest.mark.parametrize(
    ("value", "annotation"),
    [
        (EURO, Money),
        (None, Money),
        ([EURO, None], list[Money | None]),
        ({EURO: (Colour.RED, 1)}, dict[Money, tuple[Colour, int]]),
        ({EURO}, set[Money]),
        (Access.READ | Access.WRITE, Access),
        (Rejected("no"), Approved | Rejected),
        ([Approved("a"), {"reason": "b"}, Rejected("c")], list[Approved | Rejected | dict]),
        (["red", Colour.RED], list[Colour | str]),
        (Colour.RED, Literal[Colour.RED]),
        (Tree([Tree([])]), Tree),
        (Page([EURO]), Page[Money]),
        (Doubling(2, 5), Doubling),
        (Point(1, EURO), Point),
        ({"price": EURO}, Row),
        (ORDER, Order),
        (Order(orderId=2, price=EURO, parent=ORDER), Order),
        (Shouting(text="hi"), Shouting),
        (pydantic.RootModel[list[Money]]([EURO]), pydantic.RootModel[list[Money]]),
        (1, float),
        ((1, 2), list[int]),
    ],
)
def test_classes_are_rebuilt_from_annotations(value, annotation):
    copy = trip(value, annotation)
    assert (copy, repr(copy)) == (value, repr(value))
    if isinstance(value, pydantic.BaseModel):
        assert copy.model_fields_set == value.model_fields_set


def test_stored_values_are_readable():
    stored, _ = Codec(Money, "", "").round_trip(EURO)
    assert json.loads(stored) == {"amount": {"$decimal": "1.10"}, "colour": "red"}


def test_a_class_that_moved_and_changed_still_loads_and_has_the_same_digest():
    stored, _ = Codec(Approved, "", "").round_trip(Approved("ok"))
    renamed = make_dataclass(
        "Accepted", [("reason", str), ("by", str, "nobody"), ("tags", list, field(default_factory=list))]
    )
    assert Codec(renamed, "", "").load(stored) == renamed("ok")
    assert digest_arguments({"a": renamed("ok")}, {}) == digest_arguments({"a": Approved("ok")}, {})
    stricter = make_dataclass("Accepted", [("reason", str), ("by", str)])
    with pytest.raises(forkflow.UnloadableValue, match=r"result\.by is missing"):
        Codec(stricter, "", "result").load(stored)


def nested(levels):
    value = []
    for _ in range(levels - 1):
        value = [value]
    return value


def doubled(levels):
    value = ["x" * 1000]
    for _ in range(levels):
        value = [value, value]
    return value


def with_attribute(value):
    value.added = 1
    return value


@pytest.mark.parametrize(
    ("make", "annotation", "complaint"),
    [
        (lambda: {"a": [1, threading.Lock()]}, Any, r"result\.a\[1\] is a lock"),
        (lambda: {"a": EURO}, Any, r"result\.a is a Money and would come back as a dict"),
        (lambda: [Colour.RED], list[str], r"result\[0\] is a Colour and would come back as a str"),
        (lambda: {Colour.RED: 1}, dict, "keys that would come back as another type"),
        (lambda: Rejected("no"), Approved, "is a Rejected and would come back as an Approved"),
        (lambda: with_attribute(Approved("ok")), Approved, "attributes outside its fields"),
        (lambda: Secret(token="hunter2"), Secret, r"result\.token is a SecretStr"),
        (lambda: nested(101), Any, "limit of 100 levels"),
        (lambda: "x" * (MAX_VALUE_BYTES + 1), str, "limit of 32 MiB"),
        (lambda: "é" * (MAX_VALUE_BYTES // 2), str, "limit of 32 MiB"),
        (lambda: doubled(60), Any, "limit of 32 MiB"),
    ],
)
def test_what_cannot_come_back_is_refused_with_its_field(make, annotation, complaint):
    with pytest.raises(forkflow.UnstorableValue, match=f"step 'work'.*{complaint}"):
        trip(make(), annotation)


def test_values_at_the_limits_are_stored():
    deep = ()
    for _ in range(99):
        deep = (deep,)
    keyed = {}
    for _ in range(99):
        keyed = {1: keyed}
    for value in (nested(100), deep, keyed, "x" * (MAX_VALUE_BYTES - 2)):
        assert trip(value) == value
        assert digest_arguments({"a": value}, {})


@dataclass
class Dated:
    day: date = field(default_factory=date.today)


def test_the_digest_ignores_what_does_not_change_a_call():
    def digest(**arguments):
        return digest_arguments(arguments, {"retries": 3})

    usual = digest(a={"x": 1, 2: {"p", "q"}}, b=EURO)
    assert usual == digest(b={"amount": Decimal("1.10")}, a={2: {"q", "p"}, "x": 1}, retries=3, http=threading.Lock())
    others = [1, True, 1.0, "1", Decimal(1), [1], (1,), {1}, None, Path("a"), Path("b"), OrderedDict(a=1), {}]
    assert len({usual, digest(b=1), digest(a=1, retries=4), *(digest(a=other) for other in others)}) == len(others) + 3
    assert digest(a=Dated()) == digest(a={"day": date.today()})


def test_the_digest_is_the_same_in_every_process():
    code = "from forkflow.values.digest import *; print(digest_arguments({'a': {'x', 'y', frozenset('pqr')}}, {}))"
    digests = {subprocess.check_output([sys.executable, "-c", code], env={"PYTHONHASHSEED": seed}) for seed in "123"}
    assert len(digests) == 1


class OverTheLimit(ValueError):
    def __init__(self, *, price, colour, response=None):
        super().__init__(f"declined: {price.amount}")
        self.price, self.colour, self.response = price, colour, response


class Wordy(Exception):
    def __init__(self, lock):
        self.lock = lock

    def __str__(self):
        return f"locked: {self.lock.locked()}"


def raised(make):
    try:
        raise make()
    except Exception as error:
        return error


@pytest.mark.parametrize(
    "make",
    [
        lambda: KeyError("a"),
        lambda: ValueError("nul \0 and \ud800", 2, Decimal(3)),
        lambda: FileNotFoundError(errno.ENOENT, "gone", "/a/file"),
        lambda: b"\xff".decode(),
        lambda: json.loads("{"),
        lambda: subprocess.CalledProcessError(2, ["ls"]),
        lambda: OverTheLimit(price=EURO, colour=Colour.RED),
        lambda: ExceptionGroup("several", [KeyError(1), ExceptionGroup("inner", [ValueError(2)])]),
        lambda: forkflow.ForkRefused("no", "live"),
    ],
)
def test_an_exception_keeps_its_type_message_and_fields(make):
    error = raised(make)
    copy = load_exception(dump_exception(error))
    assert (type(copy), str(copy), repr(copy.args), vars(copy)) == (
        type(error),
        str(error),
        repr(error.args),
        vars(error),
    )
    assert "in raised" in str(copy.__context__)


def test_an_exception_keeps_its_cause_and_says_what_it_lost():
    error = OverTheLimit(price=EURO, colour=Colour.RED, response=threading.Lock())
    error.__cause__ = Wordy(threading.Lock())
    copy = load_exception(dump_exception(error))
    assert isinstance(copy.__cause__, Wordy)
    assert str(copy.__cause__) == "locked: False"
    with pytest.raises(forkflow.UnloadableValue, match="couldn't be stored"):
        copy.response.locked()


def test_a_pydantic_validation_error_is_caught_by_the_same_clause():
    error = raised(lambda: Shouting(text=1))
    copy = load_exception(dump_exception(error))
    assert type(copy) is pydantic.ValidationError
    assert [(each["loc"], each["type"]) for each in copy.errors()] == [(("text",), "string_type")]


def test_an_exception_whose_class_is_not_loaded_arrives_as_a_stand_in_without_an_import():
    stored = dump_exception(OverTheLimit(price=EURO, colour=Colour.RED))
    copy = load_exception(stored.replace(f"{__name__}:OverTheLimit", "this:Gone"))
    assert isinstance(copy, forkflow.StoredError)
    assert isinstance(copy, ValueError)
    assert (type(copy).__name__, str(copy), copy.price) == ("OverTheLimit", "declined: 1.10", EURO)
    assert "this" not in sys.modules
    assert type(load_exception(stored.replace(f"{__name__}:OverTheLimit", "old_place:OverTheLimit"))) is OverTheLimit


async def test_nul_in_values_and_errors_harms_no_neighbour_and_no_filter(app, client, url, sql):
    @app.step
    async def echo(text):
        if text.startswith("fail"):
            raise ValueError(text)
        return {text: text}

    @app.workflow
    async def flow(text):
        return await echo(text)

    texts = ["healthy", "a\0b", "\\u0000", "fail \0", "fail \ud800"]
    handles = await client.start_many(flow(text).options(attributes={"note": text}) for text in texts)
    async with Worker(app, url):
        assert [(await ended(handle)).result for handle in handles[:3]] == [{text: text} for text in texts[:3]]
        for handle, text in zip(handles[3:], texts[3:], strict=True):
            with pytest.raises(ValueError, match="fail") as caught:
                await handle.result()
            assert str(caught.value) == text
    assert await client.count(forkflow.Filter(step_result={"echo": {"healthy": "healthy"}})) == 1
    assert await client.count(forkflow.Filter(attributes={"note": "a\0b"})) == 1
    assert await client.count(forkflow.Filter(error="fail")) == 2
    assert len(await sql.fetch("SELECT result -> 'x', error ->> 'message' FROM forkflow.steps")) == 5
    with pytest.raises(forkflow.InvalidArgument, match=r"id can't contain the character '\\x00'"):
        await client.start(flow("x"), id="a\0b")


@dataclass(frozen=True)
class Frozen(Exception):
    prices: list


def test_frozen_exceptions_and_large_groups_are_caught_by_the_same_clauses():
    group = ExceptionGroup("many", [*map(ValueError, range(2000)), Frozen([EURO])])
    assert load_exception(dump_exception(group)).exceptions[-1] == Frozen([EURO])
    assert load_exception(dump_exception(Frozen([EURO]))) == Frozen([EURO])


def test_a_computed_field_comes_back_as_it_was_stored():
    @dataclass
    class Taxed:
        total: int = field(init=False)

        def __post_init__(self):
            self.total = rate

    codec, rate = Codec(Taxed, "", ""), 120
    stored, _ = codec.round_trip(Taxed())
    rate = 125
    assert codec.load(stored).total == 120


def test_an_extra_field_with_nul_in_its_name_is_refused():
    class Open(pydantic.BaseModel, extra="allow"):
        pass

    with pytest.raises(forkflow.UnstorableValue, match="extra field"):
        trip(Open(**{"a\0b": 1}), Open)
