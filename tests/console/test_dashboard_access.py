"""Who gets into the dashboard, what they may change, and the two ways to serve it."""

import re
import socket
import sys
from urllib.parse import urlsplit

import httpx
import pytest
from fastapi import FastAPI, HTTPException
from starlette.responses import RedirectResponse

import forkflow
from forkflow_console.dashboard import Dashboard
from forkflow_console.dashboard.pages import ACTIONS, PAGES
from forkflow_workers import Worker
from tests.billing import Billing
from tests.dashboard import TOKEN, browse, run_all, signed_in
from tests.support import FORKFLOW, until


async def is_paused(client):
    return (await client.queue("default").get()).paused


async def test_nothing_shows_or_changes_without_the_token(client):
    await client.start(forkflow.Call("secret_workflow"))
    async with browse(Dashboard(client, token=TOKEN)) as visitor:
        for path in [*PAGES, "/elsewhere"]:
            page = await visitor.open(path)
            assert (page.status, "secret_workflow" in page.html) == (401, False), path
        for path in ACTIONS:
            assert (await visitor.http.post(f"{path}?name=default")).status_code == 401, path
        for wrong in (TOKEN[:-1], TOKEN + "x", "é"):
            assert "That isn't the token" in (await visitor.open("/", token=wrong)).text
        assert (await visitor.http.get("/", headers={"authorization": "Bearer "})).status_code == 401
        assert (await visitor.http.get("/", headers={"authorization": f"Bearer {TOKEN}"})).status_code == 200
    assert not await is_paused(client)


async def test_a_shared_link_asks_for_the_token_and_then_goes_on_without_it(client):
    async with browse(Dashboard(client, token=TOKEN), "https://localhost:8420") as visitor:
        page = await visitor.press(
            await visitor.open("/workflows", status="ERROR"), "Sign in", {"token": TOKEN, "user": "ann"}
        )
        assert (page.status, str(page.url)) == (200, "https://localhost:8420/workflows?status=ERROR")
        assert TOKEN not in page.html

        response = await visitor.http.get(
            f"https://localhost:8420//other.example/?token={TOKEN}", follow_redirects=False
        )
        assert response.headers["location"] == "/other.example/"
        cookie = response.headers["set-cookie"]
        assert TOKEN not in cookie and {"HttpOnly", "Secure", "SameSite=lax"} <= set(cookie.split("; "))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({}, "either token= or authenticate="),
        ({"token": TOKEN, "authenticate": print}, "not both"),
        ({"token": ""}, "at least 16"),
        ({"authenticate": True}, "is a function"),
        ({"token": TOKEN, "allowed_hosts": ["https://ops.example"]}, "no scheme or port"),
    ],
)
def test_it_cannot_be_set_up_open_by_mistake(options, complaint):
    with pytest.raises(forkflow.InvalidArgument, match=complaint):
        Dashboard(**options)


async def test_it_answers_only_to_its_host_names(client):
    async def statuses(dashboard, hosts):
        async with browse(dashboard, headers={"authorization": f"Bearer {TOKEN}"}) as visitor:
            return {(await visitor.http.get("/queues", headers={"host": host})).status_code for host in hosts}

    local = Dashboard(client, token=TOKEN)
    assert await statuses(local, ["localhost", "LOCALHOST:1", "127.0.0.1:8420", "[::1]:8420"]) == {200}
    assert await statuses(local, ["other.example", "localhost.other.example", "", "[::1"]) == {400}
    named = Dashboard(client, token=TOKEN, allowed_hosts="*.ops.example")
    assert await statuses(named, ["a.ops.example"]) == {200}
    assert await statuses(named, ["localhost", "aops.example"]) == {400}


async def test_a_change_needs_a_form_from_the_dashboard_itself(client):
    await client.start(forkflow.Call("bill"))
    async with signed_in(client) as visitor:
        page = await visitor.open("/queues")
        for fields, headers in [
            ({"csrf": ""}, {}),
            ({"csrf": "guess"}, {}),
            ({}, {"sec-fetch-site": "same-site"}),
            ({}, {"origin": "http://localhost:3000"}),
            ({}, {"origin": "null"}),
        ]:
            assert (await visitor.press(page, "Pause", fields, headers=headers)).status == 403
        for path in ACTIONS:
            assert (await visitor.http.post(f"{path}?name=default")).status_code == 403, path
            assert (await visitor.open(path, name="default")).status == 404, path
        assert not await is_paused(client)
        await visitor.press(page, "Pause", headers={"origin": "http://localhost"})
        assert await is_paused(client)


async def test_read_only_offers_no_change_and_refuses_each(client, url):
    billing = Billing(broken=["charge"])
    async with Worker(billing.app, url), signed_in(client, read_only=True) as visitor:
        await run_all(client, [billing.bill("c1").options(id="failed")])
        await client.start(billing.bill("c2").options(id="later", delay=3600))
        for address in ["/queues", "/workflow?id=later", "/workflow?id=failed", "/plan?status=ERROR"]:
            page = await visitor.open(address)
            assert page.status == 200 and page.html.count('method="post"') == 1, address  # to sign out
        assert "Would be forked 1" in page.text and "No worker replayed" in page.text
        secret = {"csrf": visitor.http.cookies["forkflow_csrf"]}
        for path in ACTIONS:
            response = await visitor.http.post(f"{path}?name=default&id=failed", data=secret)
            assert (response.status_code, "read-only. Nothing" in response.text) == (403, True), path
    assert await client.count() == 2 and not await is_paused(client)


async def test_every_answer_carries_the_policy_and_needs_nothing_from_elsewhere(client):
    async with signed_in(client) as visitor:
        assets = [each.get("src") or each.get("href") for each in (await visitor.open("/")).elements]
        for path in ["/nowhere", *filter(None, assets)]:
            assert path.startswith(("/", "#")) and not path.startswith("//")
            response = await visitor.http.get(path)
            policy = response.headers["content-security-policy"]
            assert response.status_code == (404 if path == "/nowhere" else 200), path
            assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
            assert response.headers["cache-control"] == ("no-cache" if "/static/" in path else "no-store")


async def test_mounted_under_a_prefix_with_the_applications_own_sign_in(client, url):
    async def authenticate(request):
        match request.headers.get("x-user"):
            case "newcomer":
                return RedirectResponse("/login")
            case "expired":
                raise HTTPException(401, "Sign in again.", {"www-authenticate": "Basic"})
            case name:
                return name

    site, dashboard, billing = FastAPI(), Dashboard(url, authenticate=authenticate), Billing(broken=["charge"])
    site.mount("/ops/flows", dashboard)
    async with Worker(billing.app, url), browse(site) as visitor:  # which sends no lifespan events
        await run_all(client, [billing.bill("c1")])
        assert (await visitor.open("/ops/flows/")).status == 403
        answer = await visitor.http.get("/ops/flows/", headers={"x-user": "newcomer"}, follow_redirects=False)
        assert answer.headers["location"] == "/login"
        answer = await visitor.http.get("/ops/flows/", headers={"x-user": "expired"})
        assert (answer.status_code, answer.headers["www-authenticate"]) == (401, "Basic")

        visitor.http.headers["x-user"] = "on-call"
        pages = [await visitor.open("/ops/flows")]
        for link in ("All failures", "Plan recovery"):
            pages.append(await visitor.click(pages[-1], link))
        pages.append(await visitor.press(pages[-1], "Update the plan"))
        pages.append(await visitor.press(pages[-1], "Fork 1 workflow"))
        assert (await visitor.http.get("/ops/flows/static/live.js")).status_code == 200
    await dashboard.close()
    for element in (element for page in pages for element in page.elements):
        for attribute in element.keys() & {"href", "src", "action", "data-load"}:
            assert element[attribute].startswith(("/ops/flows/", "#"))
    assert [info.by async for info in client.recoveries()] == ["on-call"]


async def test_a_database_that_cannot_be_used_is_a_page_that_says_so(direct_url):
    async with signed_in(direct_url.replace("forkflow_test_", "absent_")) as visitor:
        page = await visitor.open("/")
    assert page.status == 503 and "does not exist" in page.text


async def test_read_only_does_not_create_the_schema(empty_url):
    async with signed_in(empty_url, read_only=True) as visitor:
        page = await visitor.open("/")
    assert page.status == 503 and "migrate" in page.text


async def test_the_command_prints_a_link_and_gives_the_browser_one_that_works_once(processes, url, tmp_path):
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    browser.chmod(0o700)
    (tmp_path / "opened").touch()
    arguments = "dashboard", "--url", url, "--port", "0", "--open", "--read-only"
    process = await processes.start(*FORKFLOW, *arguments, BROWSER=str(browser))
    opened = (await until((tmp_path / "opened").read_text)).strip()
    link = re.search(r"http://\S+", process.output())[0]
    assert urlsplit(link).hostname == "127.0.0.1" and opened != link

    for address, status in [(opened, 200), (opened, 401), (link, 200), (link, 200)]:
        async with httpx.AsyncClient(follow_redirects=True, trust_env=False, timeout=30) as http:
            assert (response := await http.get(address)).status_code == status
    assert "Read-only" in response.text
    process.terminate()
    await process.wait()
    assert process.output() == f"The read-only dashboard is at {link}\n"


async def test_the_command_says_when_the_port_is_taken(processes, url):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code, output = await processes.run("dashboard", "--url", url, "--port", str(taken.getsockname()[1]))
    assert code == 1 and "--port" in output and "Traceback" not in output


async def test_the_command_says_which_extra_is_missing(processes):
    script = "import sys; sys.modules['starlette'] = None; from forkflow_console.cli import main; main()"
    process = await processes.start(sys.executable, "-c", script, "dashboard")
    assert await process.wait() == 1
    assert '".[dashboard]"' in process.output() and "Traceback" not in process.output()
