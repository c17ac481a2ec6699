"""A credential in a URL doesn't reach a stored error or a log."""

import asyncio
import base64
import re
import socket
import subprocess
import sys
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import aiohttp
import botocore.exceptions
import httpx
import openai
import pytest
import requests

from forkflow.values.exceptions import dump_exception, load_exception
from forkflow.values.urls import mask_urls
from forkflow_workers import Worker
from tests.values.test_secrets import everything_shown

TOKEN = "hunter" + "2"  # in two parts, since tracebacks quote the source
UUID = "0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f"
LINK = "https://pay.example/confirm?session=42"


class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(301 if "moved" in self.path else 404)
        self.send_header("Location", self.path)
        self.end_headers()
        self.wfile.write(f'{{"path": "{self.path}", "link": "{LINK}"}}'.encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def host():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def closed():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("for url 'https://a.example/v1?key=K&page=2'.", "for url 'https://a.example/v1?key=*&page=*'."),
        ("with url: /v1?key=K (Caused by", "with url: /v1?key=* (Caused by"),
        ("'/v1?q=a b&key=K' (found", "'/v1?q=* b&key=*' (found"),
        ("postgresql://ada:K/K@K@db:5432/x", "postgresql://*@db:5432/x"),
        ("redis://:K@cache https://K@git.example/a", "redis://*@cache https://*@git.example/a"),
        ("(https://a.example/?K) https://a.example/#token=K", "(https://a.example/?*) https://a.example/#token=*"),
        (
            f"'https://hooks.slack.com/services/T0123ABCD/B0123ABCD/{'K' * 24}'",
            "'https://hooks.slack.com/services/T0123ABCD/B0123ABCD/*'",
        ),
        (f"url: /triggers/E0123ABCD/1234567890/{'f' * 32} (Caused", "url: /triggers/E0123ABCD/1234567890/* (Caused"),
        (f"/api/v10/webhooks/{'1' * 18}/{'K-_' * 22}/messages/7", f"/api/v10/webhooks/{'1' * 18}/*/messages/7"),
        (
            f"https://a.example/webhookb2/{UUID}@{UUID}/IncomingWebhook/{'f' * 32}/{UUID}/V2K-K.",
            f"https://a.example/webhookb2/{UUID}@{UUID}/IncomingWebhook/*.",
        ),
        (f"/bot42:{'K' * 35}/getMe?a=K /file/bot42%3A{'K' * 35}/a.jpg", "/bot42:*/getMe?a=* /file/bot42%3A*/a.jpg"),
        (f"/hooks/catch/42/KKKKKK/ /trigger/paid/with/key/{'K' * 22}", "/hooks/catch/42/*/ /trigger/paid/with/key/*"),
        (f"https://a.example/services/billing/{UUID}/charges/ch_{'K' * 24}", None),
        (f"https://a.example/api/webhooks/42/deliveries/{'f' * 40} /bot42/status", None),
        ("/a?x:y=K&b[0]=K", "/a?x:y=*&b[0]=*"),
        ("a&b=1", None),
        ("http://a.example:80/users/ada@b.example", None),
        ("Is https://a.example down? WHERE a=? AND b = 1 & c=2", None),
    ],
)
def test_only_credentials_are_masked(text, expected):
    masked = mask_urls(text)
    assert masked == (expected or text).replace("*", "*" * 10) == mask_urls(masked)


def with_aiohttp(url):
    async def get():
        async with aiohttp.ClientSession(raise_for_status=True) as session:
            await session.get(url, max_redirects=2)

    asyncio.run(get())


def with_botocore(url):
    raise botocore.exceptions.EndpointConnectionError(endpoint_url=url)


def with_openai(url):
    client = openai.OpenAI(api_key="x", base_url=url.partition("?")[0], default_query={"key": TOKEN}, max_retries=0)
    try:
        client.models.list()
    except openai.APIStatusError as error:
        raise RuntimeError(f"{error.request.url} failed") from None


def wrapped(url):
    try:
        httpx.get(url).raise_for_status()
    except httpx.HTTPError as cause:
        error = RuntimeError(f"Couldn't get {url}", {"url": url})
        error.message = f"Failed: {cause}"
        error.add_note(url)
        raise ExceptionGroup(url, [error]) from cause


@pytest.mark.parametrize(
    "get",
    [
        lambda url: httpx.get(url).raise_for_status(),
        lambda url: requests.get(url).raise_for_status(),
        lambda url: urllib.request.urlopen(re.sub("//.*@", "//", url)),
        with_aiohttp,
        with_botocore,
        with_openai,
        wrapped,
    ],
)
@pytest.mark.parametrize(
    "place",
    [
        "http://ada:{t}@{host}/a",
        "http://{host}/moved",
        "http://ada:{t}@{closed}/a",
        "http://{host}/bot42:{t}{t}{t}{t}{t}/moved",
        "http://{host}/bot42:{t}{t}{t}{t}{t}/getMe",
        "http://{closed}/services/T0123ABCD/B0123ABCD/{t}{t}{t}",
    ],
)
def test_no_library_leaves_one_in_a_stored_error(get, place, host, closed):
    with pytest.raises(Exception) as raised:
        get(place.format(t=TOKEN, host=host, closed=closed) + f"?page=2&key={TOKEN}")
    stored = dump_exception(raised.value)
    bodies = [base64.b64decode(each).decode() for each in re.findall(r'"\$bytes":"(.*?)"', stored)]
    assert TOKEN not in "".join([stored, *bodies])
    assert base64.b64encode(f"ada:{TOKEN}".encode()).decode() not in stored
    assert isinstance(load_exception(stored), type(raised.value))


class NeedsAction(Exception):
    def __init__(self, link):
        self.link = link


def test_a_link_in_an_applications_own_field_is_data():
    assert load_exception(dump_exception(NeedsAction(LINK))).link == LINK


async def test_a_workflow_sees_the_same_error_on_replay(app, client, url, direct_url, tmp_path, caplog, host):
    seen = []

    @app.step
    def fetch() -> None:
        requests.get(f"http://{host}/a?key={TOKEN}").raise_for_status()

    @app.step
    async def alert(text: str) -> None:
        raise ConnectionError(text)

    @app.workflow
    async def sync() -> None:
        try:
            await fetch()
        except requests.HTTPError as error:
            seen.append((str(error), error.request.url, error.response.json()["link"]))
            await alert(str(error))

    async with Worker(app, url):
        with pytest.raises(ConnectionError):
            await (await client.start(sync(), id="a")).result(timeout=20)
        with pytest.raises(ConnectionError):
            await (await client.fork("a", from_step="alert")).result(timeout=20)
    masked = f"http://{host}/a?key=**********"
    assert seen == [(f"404 Client Error: Not Found for url: {masked}", masked, LINK)] * 2
    assert TOKEN not in await everything_shown(client, direct_url, tmp_path, caplog)


def test_a_workers_log_masks_the_urls_that_httpx_logs(host):
    program = (
        "import httpx, sys; from forkflow_workers.processes.logs import configure_logs;"
        "configure_logs('json', 'info'); httpx.get(sys.argv[1])"
    )
    command = [sys.executable, "-c", program, f"http://{host}/a?key={TOKEN}"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "/a?key=**********" in log
    assert TOKEN not in log
