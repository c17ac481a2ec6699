"""Another server on this machine gets no cookie that opens the dashboard."""

import re

import httpx
from playwright.async_api import expect
from starlette.requests import Request
from starlette.responses import PlainTextResponse

from forkflow_console.dashboard import Dashboard
from forkflow_console.dashboard.private_path import with_private_paths
from tests.console.browser import press, sign_in
from tests.console.test_dashboard_browser import link_of
from tests.dashboard import TOKEN, browse, served
from tests.support import FORKFLOW


async def test_a_neighbour_gets_no_session_and_links_still_lead_to_their_pages(page, processes, url):
    received = {}

    async def neighbour(scope, receive, send):
        if scope["type"] == "http":
            received.update(Request(scope).cookies)
            await PlainTextResponse("Hello")(scope, receive, send)

    link = await link_of(await processes.start(*FORKFLOW, "dashboard", "--url", url, "--port", "0"))
    address = link.partition("/?")[0]
    await sign_in(page, link)
    own = re.match(rf"{address}/~\w+", page.url)[0]
    async with served(neighbour) as port:
        await page.goto(f"http://127.0.0.1:{port}/")
    assert received and not any("session" in name for name in received)
    async with httpx.AsyncClient(cookies=received, trust_env=False, timeout=60) as http:
        for base in (address, own):
            assert (await http.get(f"{base}/")).status_code == 401
        assert own.removeprefix(address) not in (await http.get(f"{address}/?user=bo")).text

    for base in (address, f"{address}/~{'0' * 32}"):
        await page.goto(f"{base}/workflows?status=ERROR", wait_until="commit")
        await page.wait_for_url(f"{own}/workflows?status=ERROR")
        await expect(page.locator("h1")).to_contain_text("Workflows")
    await press(page, "Sign out Ann")
    await expect(page.locator("h1")).to_have_text("This dashboard needs its token")


async def test_a_browser_keeps_its_path_until_it_signs_out_and_no_link_chooses_it(client):
    app, chosen = with_private_paths(Dashboard(client, token=TOKEN)), f"/~{'0' * 32}/queues"
    async with browse(app, "http://[::1]:8420") as ann, browse(app, "http://localhost") as bo:
        first = await ann.press(await ann.open(chosen), "Sign in", {"token": TOKEN, "user": "ann"})
        assert first.status == 200 and first.url.path.endswith("/queues") and first.url.path != chosen
        assert (await ann.open("/queues", token=TOKEN)).url == first.url
        assert (await bo.open(first.url.path)).status == 401
        assert (await bo.open(first.url.path, token=TOKEN, user="bo")).url.path != first.url.path
        await ann.press(first, "Sign out")
        assert (await ann.open(first.url.path)).status == 401
        assert (await ann.open("/queues", token=TOKEN, user="ann")).url != first.url


async def test_scripts_and_proxies_use_the_plain_addresses(client):
    app = with_private_paths(Dashboard(client, token=TOKEN, allowed_hosts=["localhost", "ops.example"]))
    async with browse(app, headers={"authorization": f"Bearer {TOKEN}"}) as script:
        page = await script.open("/queues")
        assert (page.status, page.url.path) == (200, "/queues")
    async with browse(app, "https://ops.example") as visitor:
        page = await visitor.open("/queues", token=TOKEN, user="ann")
        assert (page.status, page.url.path) == (200, "/queues")
