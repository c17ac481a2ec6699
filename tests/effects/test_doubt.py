"""leaves_doubt on the errors of real libraries, against what the other side really saw."""

import asyncio
import inspect
import socket
import ssl
import subprocess
import sys
from contextlib import closing
from functools import partial

import anyio
import asyncpg
import httpx
import psycopg
import psycopg2
import pytest
import sqlalchemy
import trustme
import urllib3
import uvloop
from sqlalchemy.ext.asyncio import create_async_engine

from forkflow.model.doubt import leaves_doubt
from tests.effects.callers import CALLERS, Caller, Endpoint
from tests.effects.provider import HOST, REPLIES, SILENCES, Provider, behaviours
from tests.proxy import proxy_to
from tests.timeouts import lengthening

HTTP = [name for name, caller in CALLERS.items() if caller.protocol == "http"]
CHARGED_AND_IN_DOUBT, NEITHER, NEEDLESS_DOUBT = (True, True), (False, False), (False, True)


@pytest.fixture(params=[asyncio.new_event_loop, uvloop.new_event_loop], ids=["asyncio", "uvloop"])
def new_loop(request):
    return request.param


async def call(charge, *arguments):
    if inspect.iscoroutinefunction(charge):
        return await charge(*arguments)
    return await anyio.to_thread.run_sync(charge, *arguments)


async def error_of(work):
    with pytest.raises(Exception) as raised:
        await work
    return raised.value


def run(work, new_loop=asyncio.new_event_loop):
    with asyncio.Runner(loop_factory=new_loop) as runner:
        return runner.run(work)


def outcomes(callers, *script, new_loop=asyncio.new_event_loop, tls=None, **options):
    """For each caller, whether its provider charged and whether its error leaves doubt. They wait side by side."""
    must_time_out = {"hang", "stall"} & set(script)

    async def outcome(caller):
        for timeout in lengthening(1) if must_time_out else [Endpoint.timeout]:
            with Provider(caller.protocol, *script, tls=tls) as provider:
                error = await error_of(call(caller.charge, Endpoint(provider.port, timeout, **options)))
                if provider.charges or not must_time_out or script[0] == "stall":  # or it timed out too soon
                    break
        return provider.charges > 0, leaves_doubt(error)

    async def all_outcomes():
        return dict(zip(callers, await asyncio.gather(*map(outcome, callers.values())), strict=True))

    return run(all_outcomes(), new_loop)


def named(names, **options):
    return {name: Caller(CALLERS[name].protocol, partial(CALLERS[name].charge, **options)) for name in names}


def meeting(behaviour):
    return {name: caller for name, caller in CALLERS.items() if behaviour in behaviours(caller.protocol)}


@pytest.mark.parametrize("name", CALLERS)
async def test_a_caller_charges_once_when_the_provider_is_back(name, monkeypatch):
    with Provider("http") as proxy, Provider(CALLERS[name].protocol, "refuse") as provider:
        for variable in ("http_proxy", "https_proxy", "all_proxy", "grpc_proxy"):
            monkeypatch.setenv(variable, f"http://{HOST}:{proxy.port}")
        monkeypatch.delenv("no_proxy", raising=False)
        monkeypatch.delenv("NO_PROXY", raising=False)
        provider.behave("accept")
        assert await call(CALLERS[name].charge, Endpoint(provider.port)) == 1250
        assert (provider.charges, proxy.charges) == (1, 0)


@pytest.mark.parametrize("behaviour", SILENCES)
def test_a_lost_reply_leaves_doubt(behaviour, new_loop):
    assert outcomes(CALLERS, behaviour, new_loop=new_loop) == dict.fromkeys(CALLERS, CHARGED_AND_IN_DOUBT)


@pytest.mark.parametrize("behaviour", [each for each in REPLIES["http"] if each not in ("accept", "decline")])
def test_a_bad_reply_leaves_doubt(behaviour):
    callers = meeting(behaviour)
    if behaviour == "bad gzip":  # the others don't decompress, and find a good receipt
        callers = named(["httpx", "httpx_async", "requests", "urllib3", "aiohttp"])
    assert outcomes(callers, behaviour, "refuse") == dict.fromkeys(callers, CHARGED_AND_IN_DOUBT)


@pytest.mark.parametrize("behaviour", ["decline", "refuse"])
def test_a_refusal_leaves_no_doubt(behaviour, new_loop):
    assert outcomes(CALLERS, behaviour, new_loop=new_loop) == dict.fromkeys(CALLERS, NEITHER)


def test_a_connect_timeout_leaves_no_doubt_where_the_library_names_it(new_loop):
    one_deadline = dict.fromkeys(["asyncio", "grpc", "grpc_aio"], NEEDLESS_DOUBT)
    assert outcomes(CALLERS, "stall", new_loop=new_loop) == dict.fromkeys(CALLERS, NEITHER) | one_deadline


def test_a_failed_name_look_up_leaves_no_doubt(monkeypatch):
    real = socket.getaddrinfo

    def getaddrinfo(host, *arguments, **options):
        if host != HOST:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    callers = {name: caller for name, caller in CALLERS.items() if caller.protocol != "grpc"}
    # Even a library that got round the patch would need no DNS for this name.
    assert outcomes(callers, "accept", host="localhost") == dict.fromkeys(callers, NEITHER)


@pytest.mark.parametrize(("is_trusted", "behaviour"), [(False, "accept"), (True, "reset"), (True, "close")])
def test_tls_leaves_doubt_only_after_the_handshake(is_trusted, behaviour, tmp_path, new_loop):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(HOST).configure_cert(tls)
    (authority if is_trusted else trustme.CA()).cert_pem.write_to_path(ca_file := str(tmp_path / "ca.pem"))
    found = outcomes(named(HTTP), behaviour, tls=tls, ca_file=ca_file, new_loop=new_loop)
    assert found == dict.fromkeys(HTTP, CHARGED_AND_IN_DOUBT if is_trusted else NEITHER)


def trying_again(charge):
    def plain(to):
        try:
            charge(to)
        except Exception:
            charge(to)

    async def awaiting(to):
        try:
            await charge(to)
        except Exception:
            await charge(to)

    return awaiting if inspect.iscoroutinefunction(charge) else plain


@pytest.mark.parametrize("script", [("hang", "refuse"), ("reset", "stall"), ("close", "decline")], ids=str)
def test_a_second_try_in_an_except_block_keeps_the_doubt_of_the_first(script):
    callers = {name: Caller(caller.protocol, trying_again(caller.charge)) for name, caller in CALLERS.items()}
    assert outcomes(callers, *script) == dict.fromkeys(callers, CHARGED_AND_IN_DOUBT)


def test_two_refused_tries_leave_no_doubt_unless_python_forgot_the_first():
    callers = {name: Caller(caller.protocol, trying_again(caller.charge)) for name, caller in CALLERS.items()}
    found = outcomes(callers, "refuse")
    assert {name for name in found if found[name] != NEITHER} <= {"aiohttp", "redis_async"}


@pytest.mark.parametrize("script", [("close", "refuse"), ("close", "decline"), ("502", "refuse")], ids=str)
def test_a_librarys_own_retry_keeps_the_doubt_of_the_first_try(script, monkeypatch):
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    names = {"requests", "urllib3", "botocore", "redis", "redis_async"} & set(meeting(script[0]))
    if "decline" in script:  # it returns the last response, and the application raises on purpose
        names.remove("urllib3")
    assert outcomes(named(names, retries=1), *script) == dict.fromkeys(names, CHARGED_AND_IN_DOUBT)


def test_retries_that_were_all_refused_leave_no_doubt_where_the_library_remembers_them(monkeypatch):
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    expected = dict.fromkeys(["requests", "urllib3", "redis", "redis_async"], NEITHER) | {"botocore": NEEDLESS_DOUBT}
    assert outcomes(named(expected, retries=2), "refuse") == expected


def test_aiohttp_keeps_the_doubt_of_a_put_that_it_sent_again():
    assert outcomes(named(["aiohttp"], method="PUT"), "close", "refuse") == {"aiohttp": CHARGED_AND_IN_DOUBT}
    assert outcomes(named(["aiohttp"], method="PUT"), "refuse") == {"aiohttp": NEITHER}


@pytest.mark.parametrize("name", CALLERS)
async def test_what_the_workflow_was_handling_does_not_count(name):
    with Provider(CALLERS[name].protocol, "refuse") as provider:
        try:
            raise TimeoutError
        except TimeoutError as outer:
            error = await error_of(call(CALLERS[name].charge, Endpoint(provider.port)))
            assert not leaves_doubt(error, outer=outer)


async def test_a_pool_timeout_leaves_no_doubt():
    with Provider("http", "short body") as provider:
        to = Endpoint(provider.port)
        options = {"limits": httpx.Limits(max_connections=1), "timeout": httpx.Timeout(10, pool=0.01)}
        async with httpx.AsyncClient(trust_env=False, verify=to.tls, **options) as client, client.stream("GET", to.url):
            errors = [await error_of(client.post(to.url))]
        pool = urllib3.HTTPConnectionPool(HOST, to.port, maxsize=1, block=True)
        with pool, closing(pool.request("GET", "/", preload_content=False)):
            errors.append(await error_of(call(partial(pool.request, "POST", "/", pool_timeout=0.01))))
        assert [type(error) for error in errors] == [httpx.PoolTimeout, urllib3.exceptions.EmptyPoolError]
        assert (provider.charges, any(map(leaves_doubt, errors))) == (2, False)


@pytest.mark.parametrize(
    ("program", "timeout", "expected"),
    [("signal.pause()", 0.05, True), ("signal.raise_signal(9)", 30, True), ("sys.exit(1)", 30, False)],
)
def test_a_program_leaves_doubt_if_it_was_cut_off(program, timeout, expected):
    with pytest.raises(subprocess.SubprocessError) as raised:
        subprocess.run([sys.executable, "-Sc", f"import signal, sys; {program}"], timeout=timeout, check=True)
    assert leaves_doubt(raised.value) is expected


# Database drivers: each runs one statement in a transaction, and commits.


async def commit_with_asyncpg(url, statement):
    connection = await asyncpg.connect(url)
    try:
        async with connection.transaction():
            await connection.execute(statement)
    finally:
        connection.terminate()


def commit_with_psycopg(url, statement):
    with psycopg.connect(url) as connection:
        connection.execute(statement)


async def commit_with_psycopg_async(url, statement):
    async with await psycopg.AsyncConnection.connect(url) as connection:
        await connection.execute(statement)


def commit_with_psycopg2(url, statement):
    with closing(psycopg2.connect(url)) as connection, connection:
        connection.cursor().execute(statement)


def commit_with_sqlalchemy(driver, url, statement):
    engine = sqlalchemy.create_engine(
        url.replace("postgresql", f"postgresql+{driver}", 1), poolclass=sqlalchemy.NullPool
    )
    with engine.begin() as connection:
        connection.exec_driver_sql(statement)


async def commit_with_sqlalchemy_asyncpg(url, statement):
    connect = partial(asyncpg.connect, url)
    engine = create_async_engine("postgresql+asyncpg://", async_creator=connect, poolclass=sqlalchemy.NullPool)
    async with engine.begin() as connection:
        await connection.exec_driver_sql(statement)


DRIVERS = {
    "asyncpg": commit_with_asyncpg,
    "psycopg": commit_with_psycopg,
    "psycopg_async": commit_with_psycopg_async,
    "psycopg2": commit_with_psycopg2,
    "sqlalchemy_psycopg": partial(commit_with_sqlalchemy, "psycopg"),
    "sqlalchemy_psycopg2": partial(commit_with_sqlalchemy, "psycopg2"),
    "sqlalchemy_asyncpg": commit_with_sqlalchemy_asyncpg,
}


@pytest.fixture
async def charges(sql):
    await sql.execute("CREATE TABLE charge (driver text PRIMARY KEY)")

    async def drivers_that_charged():
        return {row[0] for row in await sql.fetch("SELECT driver FROM charge")}

    return drivers_that_charged


def insert(name):
    return f"INSERT INTO charge VALUES ('{name}')"


async def test_a_connection_cut_at_commit_leaves_doubt(direct_url, charges):
    async with proxy_to(direct_url) as proxy:
        for name, commit in DRIVERS.items():
            proxy.lose_reply_to(b"COMMIT", after=b"INSERT INTO charge")
            assert leaves_doubt(await error_of(call(commit, proxy.url, insert(name)))), name
    assert await charges() == set(DRIVERS)


async def test_a_terminated_backend_leaves_doubt(direct_url):
    for name, commit in DRIVERS.items():
        error = await error_of(call(commit, direct_url, "SELECT pg_terminate_backend(pg_backend_pid())"))
        assert leaves_doubt(error), name


async def test_a_constraint_violation_leaves_no_doubt(direct_url, charges):
    for name, commit in DRIVERS.items():
        error = await error_of(call(commit, direct_url, f"{insert(name)}, ('{name}')"))
        assert "duplicate key" in str(error)
        assert not leaves_doubt(error), name
    assert await charges() == set()


@pytest.mark.parametrize("name", DRIVERS)
async def test_a_refused_database_connection_leaves_no_doubt(name):
    with Provider("line", "refuse") as provider:
        url = f"postgresql://shop:dummy@{HOST}:{provider.port}/shop"
        assert not leaves_doubt(await error_of(call(DRIVERS[name], url, "SELECT 1")))


async def test_a_database_connect_timeout_leaves_no_doubt():
    with Provider("line", "stall") as provider:
        url = f"postgresql://shop:dummy@{HOST}:{provider.port}/shop"
        error = await error_of(asyncpg.connect(url, timeout=0.05))
    assert isinstance(error, TimeoutError)
    assert not leaves_doubt(error)


async def test_a_database_pool_timeout_leaves_no_doubt_but_a_query_timeout_does(direct_url):
    async with asyncpg.create_pool(direct_url, min_size=1, max_size=1) as pool, pool.acquire() as connection:
        assert not leaves_doubt(await error_of(pool.acquire(timeout=0.01)))
        assert leaves_doubt(await error_of(connection.execute("SELECT pg_sleep(30)", timeout=0.01)))
    pool = sqlalchemy.QueuePool(partial(psycopg.connect, direct_url), pool_size=1, max_overflow=0, timeout=0.01)
    with closing(pool.connect()):
        assert not leaves_doubt(await error_of(call(pool.connect)))
    pool.dispose()
