"""Small functions that each make one charge at a Provider with a real library, and return the cents charged.

Each takes an Endpoint, ignores proxy variables, and makes no retries unless it is asked to.
"""

import asyncio
import http.client
import json
import os
import smtplib
import socket
import ssl
import threading
import urllib.request
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import cache

import aiohttp
import botocore.config
import botocore.session
import grpc
import httpcore
import httpx
import pymysql
import redis
import redis.asyncio
import redis.asyncio.retry
import redis.backoff
import redis.retry
import requests
import urllib3

from tests.effects.provider import HOST

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@dataclass(frozen=True)
class Endpoint:
    port: int
    timeout: float = 10
    host: str = HOST
    ca_file: str | None = None  # with it, HTTP callers use TLS

    @property
    def url(self):
        return f"{'https' if self.ca_file else 'http'}://{self.host}:{self.port}/charge"

    @property
    def tls(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # the default one is slow to load
        if self.ca_file:
            context.load_verify_locations(self.ca_file)
        return context


@dataclass(frozen=True)
class Caller:
    protocol: str
    charge: Callable  # a plain or an async function


CALLERS: dict[str, Caller] = {}


def _speaks(protocol):
    def register(function):
        CALLERS[function.__name__.removeprefix("with_")] = Caller(protocol, function)
        return function

    return register


def _cents(body):
    return int(json.loads(body)["cents"])


def _cents_unless_refused(status, body):
    """For libraries that have no raise_for_status."""
    if status == 402:
        raise ValueError("declined")
    assert status == 200
    return _cents(body)


def _cents_in_line(line):
    if line == b"declined\n":
        raise ValueError("declined")
    return int(line)


@_speaks("line")
def with_socket(to):
    with socket.create_connection((to.host, to.port), to.timeout) as connection:
        connection.sendall(b"charge\n")
        return _cents_in_line(connection.recv(100))


@_speaks("line")
async def with_asyncio(to):
    reader, writer = await asyncio.wait_for(asyncio.open_connection(to.host, to.port), to.timeout)
    with closing(writer):
        writer.write(b"charge\n")
        return _cents_in_line(await asyncio.wait_for(reader.readuntil(), to.timeout))


@_speaks("http")
def with_urllib(to):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=to.tls))
    with opener.open(to.url, b"{}", to.timeout) as response:
        return _cents(response.read())


@_speaks("http")
def with_http_client(to):
    if to.ca_file:
        connection = http.client.HTTPSConnection(to.host, to.port, timeout=to.timeout, context=to.tls)
    else:
        connection = http.client.HTTPConnection(to.host, to.port, timeout=to.timeout)
    with closing(connection):
        connection.request("POST", "/charge", b"{}")
        response = connection.getresponse()
        return _cents_unless_refused(response.status, response.read())


@_speaks("http")
def with_httpx(to):
    with httpx.Client(timeout=to.timeout, verify=to.tls, trust_env=False, follow_redirects=True) as client:
        return int(client.post(to.url, json={}).raise_for_status().json()["cents"])


@_speaks("http")
async def with_httpx_async(to):
    async with httpx.AsyncClient(timeout=to.timeout, verify=to.tls, trust_env=False, follow_redirects=True) as client:
        return int((await client.post(to.url, json={})).raise_for_status().json()["cents"])


@_speaks("http")
def with_httpcore(to):
    timeouts = dict.fromkeys(("connect", "read", "write"), to.timeout)
    with httpcore.ConnectionPool(ssl_context=to.tls) as pool:
        response = pool.request("POST", to.url, content=b"{}", extensions={"timeout": timeouts})
        return _cents_unless_refused(response.status, response.content)


@_speaks("http")
def with_requests(to, retries=0):
    with requests.Session() as session:
        session.trust_env = False
        if retries:
            session.mount(to.url, requests.adapters.HTTPAdapter(max_retries=_urllib3_retry(retries)))
        response = session.post(to.url, json={}, timeout=to.timeout, verify=to.ca_file or True)
        response.raise_for_status()
        return int(response.json()["cents"])


@_speaks("http")
def with_urllib3(to, retries=0):
    with urllib3.PoolManager(timeout=to.timeout, ssl_context=to.tls, retries=_urllib3_retry(retries)) as pool:
        response = pool.request("POST", to.url, body=b"{}")
        return _cents_unless_refused(response.status, response.data)


def _urllib3_retry(retries):
    counts = dict.fromkeys(("connect", "read", "status", "other"), retries)
    return urllib3.Retry(total=None, redirect=2, allowed_methods=None, status_forcelist=[502], **counts)


@_speaks("http")
async def with_aiohttp(to, method="POST"):
    timeout = aiohttp.ClientTimeout(sock_connect=to.timeout, sock_read=to.timeout)
    connector = aiohttp.TCPConnector(ssl=to.tls, resolver=aiohttp.ThreadedResolver())
    async with (
        aiohttp.ClientSession(connector=connector, timeout=timeout, trust_env=False) as session,
        session.request(method, to.url, json={}) as response,
    ):
        response.raise_for_status()
        return int((await response.json())["cents"])


_botocore_lock = threading.Lock()  # a session isn't thread-safe, and is slow to make


@cache
def _botocore_session():
    session = botocore.session.Session(session_vars={"profile": (None, None, None, None)})
    session.set_config_variable("config_file", os.devnull)
    session.set_config_variable("credentials_file", os.devnull)
    return session


@_speaks("http")
def with_botocore(to, retries=0):
    config = botocore.config.Config(
        connect_timeout=to.timeout,
        read_timeout=to.timeout,
        retries={"mode": "standard", "total_max_attempts": retries + 1},
        proxies={},
        defaults_mode="legacy",
    )
    with _botocore_lock:
        client = _botocore_session().create_client(
            "lambda",
            region_name="us-east-1",
            endpoint_url=to.url,
            aws_access_key_id="dummy",
            aws_secret_access_key="dummy",
            verify=to.ca_file,
            config=config,
        )
    with closing(client):
        return _cents(client.invoke(FunctionName="charge", Payload=b"{}")["Payload"].read())


_NO_PROXY = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]


@_speaks("grpc")
def with_grpc(to):
    # "ipv4:" takes only an address. gRPC would look a name up by itself, where no test can intercept it.
    with grpc.insecure_channel(f"ipv4:{to.host}:{to.port}", _NO_PROXY) as channel:
        return channel.unary_unary("/Provider/Charge", response_deserializer=_cents)(b"{}", timeout=to.timeout)


@_speaks("grpc")
async def with_grpc_aio(to):
    async with grpc.aio.insecure_channel(f"ipv4:{to.host}:{to.port}", _NO_PROXY) as channel:
        return _cents(await channel.unary_unary("/Provider/Charge")(b"{}", timeout=to.timeout))


@_speaks("smtp")
def with_smtplib(to):
    with smtplib.SMTP(to.host, to.port, local_hostname="localhost", timeout=to.timeout) as server:
        server.sendmail("shop@example.com", "provider@example.com", "charge")
    return 1250


def _redis_options(to):
    timeouts = {"socket_timeout": to.timeout, "socket_connect_timeout": to.timeout}
    return {"host": to.host, "port": to.port, "protocol": 2, **timeouts}


@_speaks("redis")
def with_redis(to, retries=0):
    with redis.Redis(**_redis_options(to), retry=redis.retry.Retry(redis.backoff.NoBackoff(), retries)) as client:
        return client.incrby("cents", 1250)


@_speaks("redis")
async def with_redis_async(to, retries=0):
    retry = redis.asyncio.retry.Retry(redis.backoff.NoBackoff(), retries)
    async with redis.asyncio.Redis(**_redis_options(to), retry=retry) as client:
        return await client.incrby("cents", 1250)


@_speaks("mysql")
def with_pymysql(to):
    timeouts = {"connect_timeout": to.timeout, "read_timeout": to.timeout}
    connection = pymysql.connect(
        host=to.host, port=to.port, user="shop", autocommit=True, ssl_disabled=True, **timeouts
    )
    with closing(connection):
        connection.query("INSERT INTO charge VALUES (1250)")
    return 1250
