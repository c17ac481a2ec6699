"""Uses the dashboard as a browser without scripts would, in process."""

import asyncio
from contextlib import asynccontextmanager
from html.parser import HTMLParser
from urllib.parse import urlencode

import httpx

from forkflow_console.dashboard import Dashboard
from tests.support import ended

TOKEN = "a-token-for-the-tests"


class Page(HTMLParser):
    """`text` is that of <main>, if there is one."""

    def __init__(self, response):
        super().__init__()
        self.status, self.url, self.html = response.status_code, response.url, response.text
        self.elements, self._open = [], []
        self.feed(self.html)
        self.text = " ".join(next((each["text"] for each in self.all("main")), self.html).split())

    def handle_starttag(self, tag, attributes):
        element = {"tag": tag, "text": "", "fields": {}, **dict(attributes)}
        self.elements.append(element)
        if tag == "input" and element.get("type") != "checkbox":
            for holder in self._open:
                holder["fields"][element["name"]] = element.get("value", "")
        if tag in ("main", "form", "a", "del", "ins", "pre"):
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

    async def open(self, path, **query):
        return Page(await self.http.get(f"{path}?{urlencode(query, doseq=True)}" if query else path))

    async def click(self, page, text, number=0):
        return await self.open(page.all("a", text)[number]["href"])

    async def press(self, page, text, fields=(), **options):
        (form,) = page.all("form", text)
        data = form["fields"] | dict(fields)
        if form.get("method") == "post":
            return Page(await self.http.post(form["action"], data=data, **options))
        return await self.open(form.get("action", page.url.path), **data)


@asynccontextmanager
async def browse(app, base="http://localhost", **options):
    transport = httpx.ASGITransport(app)
    async with httpx.AsyncClient(transport=transport, base_url=base, follow_redirects=True, **options) as http:
        yield Visitor(http)


@asynccontextmanager
async def signed_in(client, **options):
    async with browse(Dashboard(client, token=TOKEN, **options)) as visitor:
        await visitor.open("/", token=TOKEN)
        yield visitor


async def run_all(client, calls):
    return await asyncio.gather(*map(ended, await client.start_many(calls)))
