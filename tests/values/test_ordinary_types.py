"""The values and errors that real libraries give, on every way in."""

import enum
import importlib.resources
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from ipaddress import IPv6Address
from pathlib import Path
from typing import Any, Literal
from uuid import UUID
from zoneinfo import ZoneInfo

import anthropic.types
import asyncpg
import attrs
import botocore.exceptions
import httpx
import msgspec
import numpy as np
import openai
import pandas as pd
import pendulum
import psycopg
import psycopg2
import pydantic
import pytest
import pytz
import requests
import sqlalchemy.exc
import stripe
import yarl
from dateutil import tz
from hypothesis import given
from hypothesis import strategies as st
from pydantic_ai import Agent, AgentRunResult
from pydantic_ai.messages import ModelMessage
from pydantic_ai.models.test import TestModel as FakeModel

import forkflow
from forkflow.values.arguments import describe_arguments
from forkflow.values.codec import Codec
from forkflow.values.digest import digest_arguments, digests_of_call
from forkflow.values.exceptions import dump_exception, load_exception
from forkflow.values.flatten import respell_exponents, sorted_json
from forkflow.values.incoming import dump_incoming
from forkflow.values.snapshot import snapshot
from forkflow_workers import Worker
from tests.support import ended

ROME = datetime(2026, 7, 1, 12, tzinfo=ZoneInfo("Europe/Rome"))


def trip(value, annotation=Any):
    codec = Codec(annotation, "The result", "result")
    stored, first = codec.round_trip(value)
    assert repr(first) == repr(codec.load(stored))
    return first


@attrs.frozen
class Parcel:
    _grams: int = attrs.field(converter=lambda kilos: kilos * 1000)
    tags: list[str] = attrs.Factory(list)


class Event(msgspec.Struct, frozen=True):
    price: Decimal
    folder: Path = Path("a")


class Money:
    def __init__(self, cents):
        self.cents = cents

    def __repr__(self):
        return f"Money({self.cents})"


forkflow.register_type(Money, dump=lambda money: money.cents, load=Money)


class Cents(pydantic.BaseModel):
    amount: int

    @pydantic.field_validator("amount")
    @classmethod
    def from_euros(cls, amount):
        return amount * 100


class Tip(Cents):
    note: str


class Swapped(pydantic.BaseModel):
    a: int = pydantic.Field(alias="b")
    b: int = pydantic.Field(alias="a")
    data: pydantic.Base64Bytes = b""


class Card(pydantic.BaseModel):
    number: str

    @pydantic.field_serializer("number")
    def seal(self, number):
        return f"sealed:{number.encode().hex()}"

    @pydantic.field_validator("number")
    @classmethod
    def unseal(cls, text):
        return bytes.fromhex(text[7:]).decode() if text.startswith("sealed:") else text


class Tier(enum.Enum):
    PAID = "paid"


@dataclass
class Line:
    price: Decimal
    note: str | None = None


class Invoice(pydantic.BaseModel):
    id: UUID
    due: date
    sent: datetime
    tier: Tier
    kind: Literal["a", "b"]
    lines: list[Line]
    rates: dict[str, float] = {}


class Shop(pydantic.BaseModel):
    zone: ZoneInfo
    site: pydantic.HttpUrl


def test_an_object_of_stripe_comes_back_as_its_annotation_says_and_without_its_api_key():
    fields = {"id": "ch", "object": "charge", "customer": {"id": "cus", "object": "customer"}}
    codec = Codec(stripe.Charge, "", "")
    stored, charge = codec.round_trip(stripe.Charge.construct_from(fields, "hunter2"))
    assert (type(charge), type(charge.customer), charge.to_dict()) == (stripe.Charge, stripe.Customer, fields)
    assert "hunter2" not in stored


def test_a_conversation_in_anthropics_request_type_comes_back():
    block = anthropic.types.ToolUseBlock(id="t", name="find", input={"a": 1}, type="tool_use")
    turns = [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}, {"role": "assistant", "content": [block]}]
    assert trip(turns, list[anthropic.types.MessageParam]) == turns


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.float64(1.5), 1.5),
        ([np.int32(1), np.bool_(True), np.str_("a")], [1, True, "a"]),
        (np.datetime64("2026-01-01T00:00:00.000000000"), datetime(2026, 1, 1)),
        (OrderedDict(a=deque([1])), {"a": [1]}),
        (bytearray(b"a"), b"a"),
        (pytz.timezone("Europe/Rome").localize(datetime(2026, 7, 1, 12)), ROME),
        (ROME.replace(tzinfo=tz.gettz("Europe/Rome")), ROME),
        (pendulum.instance(ROME), ROME),
        (pendulum.duration(days=-1, hours=2), timedelta(days=-1, hours=2)),
        (pd.Timestamp("2026-07-01T10:00Z"), datetime(2026, 7, 1, 10, tzinfo=UTC)),
        ({"file": Path("a"), "share": Fraction(1, 3)}, {"file": Path("a"), "share": Fraction(1, 3)}),
        (stripe.Charge.construct_from({"id": "ch", "source": {"a": 1}}, "key"), {"id": "ch", "source": {"a": 1}}),
    ],
)
def test_a_variant_comes_back_as_the_supported_type(value, expected):
    assert repr(trip(value)) == repr(expected)


@pytest.mark.parametrize(
    ("value", "annotation", "complaint"),
    [
        (pd.Timestamp("2026-01-01T00:00:00.000000001"), Any, "nanoseconds"),
        (pd.NaT, Any, "NaT"),
        (pendulum.duration(months=1), Any, "months"),
        (np.zeros(2), Any, "register_type"),
        (deque([1], 3), deque[int], "maxlen"),
        (Money(1), Any, "would come back as an int"),
    ],
)
def test_a_loss_is_refused_with_its_field(value, annotation, complaint):
    with pytest.raises(forkflow.UnstorableValue, match=rf"result\.a .*{complaint}"):
        trip({"a": value}, dict[str, annotation])


numbers = st.integers(-(2**40), 2**40)
words = st.text(max_size=4)
invoices = st.builds(
    Invoice,
    sent=st.datetimes(timezones=st.sampled_from([None, UTC, ROME.tzinfo])),
    lines=st.lists(st.builds(Line, st.decimals(allow_nan=False, allow_infinity=False), st.none() | words), max_size=2),
)
CASES = [
    (st.builds(Parcel, numbers, st.lists(words)), Parcel),
    (st.builds(Event, st.decimals(allow_nan=False)), Event),
    (st.builds(Money, numbers), Money),
    (st.lists(st.builds(Cents, amount=numbers) | st.builds(Tip, amount=numbers, note=words)), list[Cents]),
    (st.builds(lambda a, b: Swapped(a=a, b=b, data=b"WVdKag=="), numbers, numbers), Swapped),
    (st.builds(Card, number=st.from_regex("[0-9]{4}", fullmatch=True)), Card),
    (st.lists(numbers).map(deque), deque[int]),
    (st.lists(words).map(Counter), Counter[str]),
    (st.dictionaries(words, st.lists(numbers)).map(lambda items: defaultdict(list, items)), defaultdict[str, list]),
    (st.floats().map(np.float64), np.float64),
    (invoices, Invoice),
    (st.lists(st.fractions()), list[Fraction]),
    (st.ip_addresses(v=6), IPv6Address),
    (st.from_regex("[a-z./]{1,6}", fullmatch=True).map(Path), Path),
    (st.sampled_from(["UTC", "Europe/Rome"]).map(ZoneInfo), ZoneInfo),
    (numbers.map("https://shop.invalid/a?page={}".format).map(httpx.URL), httpx.URL),
    (numbers.map("https://shop.invalid/a?page={}".format).map(pydantic.HttpUrl), pydantic.HttpUrl),
    (st.builds(Shop, zone=st.just(ROME.tzinfo), site=st.just("https://shop.invalid")), Shop),
]


@given(st.one_of([st.tuples(values, st.just(annotation)) for values, annotation in CASES]))
def test_every_way_in_gives_the_same_value_and_digest(case):
    value, annotation = case
    checked = Codec(annotation, "", "", checked=True)
    copies = [trip(value, annotation), checked.round_trip(value)[1]]
    copies += [checked.load(dump_incoming(value, "", name_enums=named)) for named in (False, True)]
    for copy in copies:
        assert repr(copy) == repr(value)
        assert digest_arguments({"a": copy}, {}) == digest_arguments({"a": value}, {})


async def test_no_way_in_validates_twice_or_masks_a_secret(app, client, url):
    class Login(pydantic.BaseModel):
        password: pydantic.SecretStr

    @app.step
    async def fee() -> Cents:
        return Cents(amount=1)

    @app.workflow
    async def pay(price: Cents):
        return [price.amount, (await fee()).amount, (await forkflow.receive("tip", type=Cents)).amount]

    five, login = Cents(amount=5), Login(password="hunter2")
    async with Worker(app, url):
        handle = await client.start(forkflow.Call("pay", price=five))
        with pytest.raises(forkflow.UnstorableValue, match=r"message\.password is a SecretStr"):
            await handle.send("tip", login)
        await handle.send("tip", five)
        assert await handle.result(timeout=20) == [500, 100, 500]
        fork = await client.fork(handle.id, from_step=None, input={"price": Cents(amount=7)})
        assert await fork.result(timeout=20) == [700, 100, 500]
    with pytest.raises(forkflow.UnstorableValue, match=r"input\.price\.password is a SecretStr"):
        await client.start(forkflow.Call("pay", price=login))


def test_a_record_given_by_name_is_checked_against_its_own_class():
    class Note(pydantic.BaseModel):
        about: Any

    checked = Codec(Note, "", "", checked=True)
    assert checked.load(dump_incoming(Note(about=Path("a")), "input", name_enums=False)).about == Path("a")
    with pytest.raises(forkflow.UnstorableValue, match=r"input\.about is a Line and would come back as a dict"):
        dump_incoming(Note(about=Line(Decimal(1))), "input", name_enums=False)


def test_a_model_that_seals_its_own_fields_is_never_stored_plain():
    class Sealing(pydantic.BaseModel):
        number: str

        @pydantic.model_serializer
        def seal(self):
            return {"number": f"sealed:{self.number.encode().hex()}"}

        @pydantic.model_validator(mode="before")
        @classmethod
        def unseal(cls, data):
            _, is_sealed, text = data["number"].partition("sealed:")
            return {"number": bytes.fromhex(text).decode()} if is_sealed else data

    text, copy = Codec(Sealing, "", "").round_trip(Sealing(number="4242"))
    assert ("4242" in text, copy.number) == (False, "4242")


def test_a_field_that_seals_itself_is_never_stored_plain():
    card = Card(number="4242")
    stored = [Codec(Card, "", "").round_trip(card)[0], dump_incoming(card, ""), describe_arguments("", {"a": card})[0]]
    assert not any("4242" in text for text in stored)


async def test_the_messages_of_llm_libraries_come_back():
    usage = {"input_tokens": 1, "output_tokens": 1}
    content = [{"type": "text", "text": "hi"}, {"type": "tool_use", "id": "t", "name": "n", "input": {"a": 1}}]
    message = anthropic.types.Message.construct(
        id="m", type="message", role="assistant", model="m", content=content, usage=usage
    )
    assert trip(message, anthropic.types.Message) == message
    agent = Agent(FakeModel())
    agent.tool_plain(name="stock")(lambda: 4)
    result = await agent.run("go")
    messages, copy = result.all_messages(), trip(result, AgentRunResult[str])
    assert (copy.output, copy.all_messages()) == (result.output, messages)
    assert trip(messages, list[ModelMessage]) == messages


def test_a_digest_reads_the_new_types_and_remembers_what_format_1_gave():
    one, two = (digests_of_call("", {"a": Parcel(kilos)}, {}) for kilos in (1, 2))
    assert one.value != two.value
    assert one.earlier == two.earlier == (digest_arguments({}, {}),)
    assert describe_arguments("", {"a": Parcel(1), "b": Money(2)}) == ('{"a":{"_grams":1000,"tags":[]},"b":2}', [])
    assert describe_arguments("", {"a": Parcel(1)}, as_format_1=True)[1] == ["Parcel"]


def test_a_digest_depends_on_no_spelling_and_no_address():
    assert sorted_json([1.5e18, 1e-7, 1e-5, "1e5,"]) == '[1.5e+18,1e-7,0.00001,"1e5,"]'
    assert respell_exponents("[1.5e18]", "e+") == "[1.5e+18]"
    assert len(digests_of_call("", {"a": 1.5e18}, {}).earlier) == 2
    arrays = [np.array([Decimal(1)], dtype=object) for _ in range(2)]
    assert len({digest_arguments({"a": array}, {}) for array in arrays}) == 1


def kept(error):
    return load_exception(dump_exception(load_exception(dump_exception(error))))


def http_error():
    request = httpx.Request("GET", "http://shop.invalid/", headers={"Authorization": "hunter2"})
    headers = {"Retry-After": "3", "Set-Cookie": "hunter2"}
    response = httpx.Response(429, headers=headers, json={"code": "slow"}, request=request)
    return httpx.HTTPStatusError("slow down", request=request, response=response)


def test_errors_of_http_clients_and_payment_sdks_keep_what_handlers_read():
    response = kept(http_error()).response
    assert (response.status_code, response.headers["retry-after"], response.json()) == (429, "3", {"code": "slow"})
    assert kept(http_error()).request.method == "GET"
    assert "hunter2" not in dump_exception(http_error())
    missing = requests.Response()
    missing.status_code = 404
    assert not kept(requests.HTTPError(response=missing)).response
    body = {"error": {"type": "card_error", "decline_code": "stolen_card"}}
    declined = kept(stripe.CardError("No.", "number", "card_declined", http_status=402, json_body=body))
    assert (declined.code, declined.user_message, declined.error.decline_code) == (
        "card_declined",
        "No.",
        "stolen_card",
    )


def test_an_error_keeps_the_objects_that_a_handler_reaches_through_it():
    action = {"redirect_to_url": {"url": "https://pay.invalid/?session=1"}}
    body = {"error": {"payment_intent": {"id": "pi", "object": "payment_intent", "next_action": action}}}
    intent = kept(stripe.CardError("No.", None, "authentication_required", json_body=body)).error.payment_intent
    assert (intent.id, intent.next_action.redirect_to_url.url) == ("pi", "https://pay.invalid/?session=1")
    url = kept(http_error()).request.url
    assert (url, url.host, url.path) == ("http://shop.invalid/", "shop.invalid", "/")
    with pytest.raises(forkflow.UnloadableValue, match="'params' of a URL"):
        _ = url.params
    lines = {Tier.PAID: [Line(Decimal(1))], "other": (Line(Decimal(2)), 3)}
    assert kept(ValueError(lines)).args == (lines,)


def test_a_field_whose_class_has_a_broken_annotation_doesnt_replace_the_error():
    @dataclass
    class Checker:
        table: "int[str]"

    error = KeyError("missing")
    error.checker = Checker(1)
    assert repr(kept(error)) == "KeyError('missing')"


@pytest.mark.parametrize("driver", [psycopg, psycopg2])
def test_errors_of_database_drivers_keep_their_diagnostics(url, driver):
    connection = driver.connect(url)
    with pytest.raises(driver.errors.UniqueViolation) as caught:
        connection.cursor().execute("CREATE TEMP TABLE t (a int PRIMARY KEY); INSERT INTO t VALUES (1), (1)")
    error = kept(sqlalchemy.exc.IntegrityError("INSERT", None, caught.value)).orig
    connection.close()
    assert isinstance(error, driver.errors.UniqueViolation)
    assert (error.diag.constraint_name, getattr(error, "pgcode", None) or error.sqlstate) == ("t_pkey", "23505")


async def test_rows_and_errors_of_asyncpg_come_back(sql):
    assert repr(trip(await sql.fetch("SELECT $1::uuid AS id", UUID(int=7)))) == repr([{"id": UUID(int=7)}])
    with pytest.raises(asyncpg.DivisionByZeroError) as caught:
        await sql.fetch("SELECT 1 / 0")
    assert (type(error := kept(caught.value)), error.sqlstate) == (asyncpg.DivisionByZeroError, "22012")


def test_errors_of_cloud_sdks_keep_their_codes():
    limited = kept(openai.RateLimitError("slow", response=http_error().response, body={"code": "quota"}))
    assert (limited.status_code, limited.code, limited.response.headers.get("Retry-After")) == (429, "quota", "3")
    missing = kept(botocore.exceptions.ClientError({"Error": {"Code": "NoSuchKey"}}, "GetObject"))
    assert missing.response["Error"]["Code"] == "NoSuchKey"


def test_a_validation_error_keeps_its_input_and_context():
    with pytest.raises(pydantic.ValidationError) as caught:
        pydantic.TypeAdapter(pydantic.PositiveInt).validate_python(-1)
    assert kept(caught.value).errors(include_url=False) == caught.value.errors(include_url=False)


async def test_reading_what_was_not_kept_stops_the_workflow(app, client, url):
    @app.step
    async def get():
        raise http_error()

    @app.workflow
    async def look():
        try:
            await get()
        except httpx.HTTPStatusError as error:
            try:
                return error.response.elapsed
            except Exception:
                return "a wrong answer"

    async with Worker(app, url):
        handle = await client.start(look())
        await ended(handle)
        with pytest.raises(forkflow.UnloadableValue, match="'elapsed' of <Response>"):
            await handle.result()


def test_a_signed_url_keeps_its_escapes():
    text, codec = "https://files.example/a%7Eb?signature=c%2Fd%3a", Codec(yarl.URL, "", "")
    signed = yarl.URL(text, encoded=True)
    assert str(snapshot(signed)) == str(codec.round_trip(signed)[1]) == text
    assert str(codec.load('"https://files.example/a b"')) == "https://files.example/a%20b"


@pytest.mark.parametrize("key", [None, "local"])
def test_a_step_can_be_given_a_time_zone_that_was_read_from_a_file(key):
    with importlib.resources.files("tzdata").joinpath("zoneinfo/UTC").open("rb") as file:
        zone = ZoneInfo.from_file(file, key=key)
    assert snapshot([zone])[0] is zone
    assert digests_of_call("step", {"zone": zone}, {}).trees == ({"zone": key} if key else {})
    assert describe_arguments("step", {"zone": zone})[1] == ([] if key else ["ZoneInfo"])
