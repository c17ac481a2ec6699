"""Uses the dashboard as a browser without scripts would, in process."""

import asyncio
import socket
from contextlib import asynccontextmanager, nullcontext
from html.parser import HTMLParser
from urllib.parse import urlencode

import httpx
import uvicorn

from forkflow_console.dashboard import Dashboard
from tests.support import ended, until

TOKEN = "a-token-for-the-tests"


class Page(HTMLParser):
    """`text` is that of <main>, if there is one."""

    def __init__(self, response):
        super().__init__()
        self.status, self.url, self.html = response.status_code, response.url, response.text
        self.elements, self._open, self._select = [], [], None
        self.feed(self.html)
        self.text = " ".join(next((each["text"] for each in self.all("main")), self.html).split())

    def handle_starttag(self, tag, attributes):
        element = {"tag": tag, "text": "", "fields": {}, **dict(attributes)}
        self.elements.append(element)
        self._select = element if tag == "select" else self._select
        name, value = element.get("name"), element.get("value", "on" if "checked" in element else "")
        if tag == "option" and "selected" in element:
            name = self._select["name"]
        elif tag != "input" or (element.get("type") in ("checkbox", "radio") and "checked" not in element):
            name = None
        for holder in self._open:
            if name and not holder["fields"].get(name):
                holder["fields"][name] = value
            if tag == "button" and holder["tag"] == "form" and element.get("type") != "button":
                element["form"] = holder
        if tag in ("main", "form", "a", "button", "del", "ins", "pre"):
            self._open.append(element)

    def handle_endtag(self, tag):
        if self._open and self._open[-1]["tag"] == tag:
            self._open.pop()

    def handle_data(self, data):
        for element in self._open:
            element["text"] += data if element["tag"] != "main" else f" {data}"

    def all(self, tag, text=""):
        return [each for each in self.elements if each["tag"] == tag and text in each["text"]]

    @property
    def rows(self):
        return [each["text"] for each in self.all("a") if "data-row" in each]


class Visitor:
    def __init__(self, http):
        self.http = http

    async def open(self, path, fields=(), /, **query):
        query |= dict(fields)
        return Page(await self.http.get(f"{path}?{urlencode(query, doseq=True)}" if query else path))

    async def click(self, page, text, number=0):
        return await self.open(page.all("a", text)[number]["href"])

    async def press(self, page, text, fields=(), **options):
        (button,) = [each for each in page.all("button", text) if "form" in each]
        form, own = button["form"], {button["name"]: button["value"]} if "name" in button else {}
        data, address = form["fields"] | own | dict(fields), button.get("formaction", form.get("action", page.url.path))
        if button.get("formmethod", form.get("method")) == "post":
            return Page(await self.http.post(address, data=data, **options))
        return await self.open(address, **data)


@asynccontextmanager
async def browse(app, base="http://localhost", **options):
    transport = httpx.ASGITransport(app)
    async with httpx.AsyncClient(transport=transport, base_url=base, follow_redirects=True, **options) as http:
        yield Visitor(http)


@asynccontextmanager
async def signed_in(client, **options):
    async with browse(Dashboard(client, token=TOKEN, **options)) as visitor:
        await visitor.open("/", token=TOKEN, user="ann")
        yield visitor


@asynccontextmanager
async def served(app, **options):
    """Yields the port of a real server on loopback."""
    config = uvicorn.Config(app, log_config=None, lifespan="off", ws="none", timeout_graceful_shutdown=1, **options)
    server = uvicorn.Server(config)
    server.capture_signals = nullcontext
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            await until(lambda: server.started)
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            await serving


async def run_all(client, calls):
    return await asyncio.gather(*map(ended, await client.start_many(calls)))
