"""The rules of leaves_doubt that need no server."""

import ast
import asyncio
import errno
import gzip
import http.client
import inspect
import json
import smtplib
import socket
import sqlite3
import ssl
import sys
from contextlib import closing, nullcontext
from datetime import datetime
from decimal import Decimal
from importlib import import_module
from unittest.mock import Mock
from urllib.error import HTTPError, URLError
from uuid import UUID
from xml.dom import minidom
from xml.etree import ElementTree

import orjson
import pydantic
import pytest

from forkflow.errors import NonRetryableError, NotApplied, OutcomeUnknown, StepTimeout
from forkflow.model import doubt, library_errors, tracebacks
from forkflow.model.doubt import leaves_doubt


class Refusal(Exception):
    pass


def caught(function, *arguments):
    with pytest.raises(BaseException) as raised:
        function(*arguments)
    return raised.value


def throw(error):
    raise error


def during(first, second):
    """`second`, raised while `first` was being handled."""
    try:
        raise first
    except BaseException:
        return caught(throw, second)


def because(cause, error):
    error.__cause__ = cause
    return error


DOUBTFUL = [
    *(TimeoutError(), ConnectionResetError(), BrokenPipeError(), ssl.SSLEOFError(), http.client.BadStatusLine("")),
    *(KeyError(), IndexError(), TypeError(), AttributeError(), NameError(), AssertionError(), ZeroDivisionError()),
    *(OutcomeUnknown(), StepTimeout(), SystemExit(), KeyboardInterrupt(), asyncio.CancelledError()),
    smtplib.SMTPResponseException(421, b"in answer to QUIT"),
]
HARMLESS = [
    *(ConnectionError("provider down"), ValueError("declined"), RuntimeError(), Refusal(), NonRetryableError()),
    *(ConnectionRefusedError(), socket.gaierror(), ssl.SSLCertVerificationError(), NotApplied()),
    smtplib.SMTPRecipientsRefused({}),
]


@pytest.mark.parametrize("error", DOUBTFUL + HARMLESS, ids=repr)
def test_an_error_counts_the_same_however_it_is_wrapped(error):
    expected = error in DOUBTFUL
    assert leaves_doubt(error) is expected
    assert leaves_doubt(caught(throw, error)) is expected
    holder = Refusal()
    holder.reason = error
    wrappers = {
        "cause": because(error, Refusal()),
        "context": during(error, Refusal()),
        "from None": because(None, during(error, Refusal())),
        "refused afterwards": during(error, ConnectionRefusedError()),
        "refused because": because(error, ConnectionRefusedError()),
        "argument": Refusal("failed", error),
        "field": holder,
        "urllib": URLError(error),
        "group": BaseExceptionGroup("", [ConnectionRefusedError(), BaseExceptionGroup("", [Refusal(), error])]),
    }
    assert {how: leaves_doubt(each) for how, each in wrappers.items()} == dict.fromkeys(wrappers, expected)


@pytest.mark.parametrize(
    "parse",
    [
        *(int, float, Decimal, UUID, json.loads, orjson.loads, ElementTree.fromstring, minidom.parseString),
        datetime.fromisoformat,
        pydantic.TypeAdapter(int).validate_python,
        lambda reply: datetime.strptime(reply, "%Y"),
        lambda reply: reply.encode("utf-16").decode(),
        lambda reply: gzip.decompress(reply.encode()),
        lambda reply: next(each for each in reply if each.isdigit()),
        lambda reply: [(name, value) for name, value in reply],
        lambda reply: http.HTTPStatus(reply),
    ],
)
def test_a_reply_that_did_not_parse_leaves_doubt(parse):
    assert leaves_doubt(caught(parse, "<html>"))


def test_an_accident_stays_one_when_it_is_raised_again():
    assert leaves_doubt(caught(throw, caught(int, "many")))


def test_an_os_error_leaves_doubt_unless_the_application_raised_it():
    with socket.socket() as unconnected:
        assert leaves_doubt(caught(unconnected.recv, 1))
    assert not leaves_doubt(caught(throw, OSError(errno.ENOSPC, "the provider is full")))


def test_a_mocks_side_effect_is_on_purpose():
    assert not leaves_doubt(caught(Mock(side_effect=ValueError("declined"))))


def test_a_constraint_violation_in_sqlite_is_no_accident():
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE charge (id NOT NULL)")
        assert not leaves_doubt(caught(database.execute, "INSERT INTO charge VALUES (NULL)"))


def test_only_a_client_error_status_is_a_refusal():
    statuses = (303, 400, 402, 404, 408, 409, 429, 499, 500, 502, 503, 504)
    refusals = [each for each in statuses if not leaves_doubt(HTTPError("", each, "", {}, None))]
    assert refusals == [400, 402, 404, 409, 429]


def test_the_applications_word_overrules_its_causes():
    assert not leaves_doubt(during(TimeoutError(), NotApplied()))
    assert not leaves_doubt(because(KeyError(), Refusal()), (Refusal,))
    assert not leaves_doubt(because(during(TimeoutError(), NotApplied()), ValueError()))
    assert not leaves_doubt(KeyError(), (LookupError,))


def test_the_applications_word_covers_nothing_beside_it_or_after_it():
    assert leaves_doubt(during(NotApplied(), TimeoutError()))
    assert leaves_doubt(ExceptionGroup("", [Refusal(), TimeoutError()]), (Refusal,))
    assert not leaves_doubt(ExceptionGroup("", [during(TimeoutError(), Refusal())]), (Refusal,))


@pytest.mark.parametrize("error", [OutcomeUnknown(), StepTimeout(), ExceptionGroup("", [OutcomeUnknown()])], ids=repr)
def test_a_broad_class_does_not_cover_an_unknown_outcome(error):
    assert leaves_doubt(error, (Exception,))
    assert not leaves_doubt(error, (type(error),))


def test_the_walk_stops_at_what_the_workflow_was_handling():
    outer = during(KeyError(), TimeoutError())
    assert leaves_doubt(during(outer, Refusal()))
    assert not leaves_doubt(during(outer, Refusal()), outer=outer)
    assert leaves_doubt(during(during(outer, TimeoutError()), Refusal()), outer=outer)
    assert leaves_doubt(because(outer, Refusal()), outer=outer)
    assert leaves_doubt(outer, outer=outer)


async def refused():
    """Fails as asyncio's connect does, which makes Python forget what the caller is handling."""
    future = asyncio.get_running_loop().create_future()
    future.get_loop().call_soon(future.set_exception, ConnectionRefusedError())
    try:
        await future
    finally:
        await asyncio.sleep(0)


async def in_except():
    try:
        raise TimeoutError
    except TimeoutError:
        await refused()


async def in_finally():
    try:
        raise TimeoutError
    finally:
        await refused()


async def in_except_star():
    try:
        raise TimeoutError
    except* TimeoutError:
        await refused()


async def deep_in_except():
    try:
        raise TimeoutError
    except TimeoutError as first:
        try:
            async with nullcontext():
                await refused()
        except ConnectionRefusedError as second:
            raise Refusal(str(first)) from second


async def in_try():
    try:
        async with nullcontext():
            await refused()
    except ConnectionRefusedError as error:
        raise error
    finally:
        await asyncio.sleep(0)


async def after_except():
    try:
        raise Refusal
    except Refusal:
        await asyncio.sleep(0)
    finally:
        await refused()


@pytest.mark.parametrize("step", [in_except, in_finally, in_except_star, deep_in_except, in_try, after_except])
async def test_an_await_in_a_handler_does_not_hide_the_first_error(step):
    with pytest.raises(Exception) as raised:
        await step()
    assert leaves_doubt(raised.value) is (step not in (in_try, after_except))


async def test_an_await_in_the_workflows_handler_does_not_count():
    try:
        raise TimeoutError
    except TimeoutError as outer:
        with pytest.raises(ConnectionRefusedError) as raised:
            await refused()
        assert not leaves_doubt(raised.value, outer=outer)


def test_a_cycle_ends():
    first, second = Refusal(), ConnectionRefusedError()
    first.__cause__ = first.__context__ = second
    second.__context__, second.args = first, (second,)
    assert not leaves_doubt(first)


@pytest.mark.parametrize("root", [TimeoutError, Refusal])
def test_a_long_chain_is_walked_to_its_end(root):
    error = root()
    for _ in range(10_000):
        error = because(error, Refusal(error))
    assert leaves_doubt(error) is (root is TimeoutError)


def test_a_class_is_known_by_its_package_as_well_as_its_name():
    assert not leaves_doubt(type("ReadTimeout", (Exception,), {"__module__": "shop"})())
    assert leaves_doubt(type("ReadTimeout", (import_module("httpx").ReadTimeout,), {"__module__": "shop"})(""))


def test_an_error_that_cannot_be_examined_leaves_doubt():
    assert leaves_doubt(type("RpcError", (Exception,), {"__module__": "grpc"})())


@pytest.mark.parametrize("module", [doubt, library_errors, tracebacks])
def test_no_library_is_imported(module):
    nodes = list(ast.walk(ast.parse(inspect.getsource(module))))
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    assert {each.partition(".")[0] for each in modules} - sys.stdlib_module_names <= {"forkflow"}
