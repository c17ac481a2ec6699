"""The dashboard as it is deployed: mounted in an application, behind a proxy, and with a role that can only read."""

import ssl
from contextlib import asynccontextmanager

import httpx
import pytest
import trustme
from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import Response

import forkflow
from forkflow import Filter
from forkflow_console.dashboard import Dashboard
from forkflow_console.dashboard.pages import PAGES
from forkflow_workers import Worker
from tests.billing import Billing
from tests.dashboard import TOKEN, Visitor, served, signed_in
from tests.support import with_options
from tests.terminal import bill_all


@asynccontextmanager
async def behind_tls(app, folder, strips=""):
    """A visitor to a proxy that ends TLS, takes a prefix off the path, and passes the host and the scheme on."""
    authority, trusted = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trusted)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "proxy.pem")

    async with served(app) as inner, httpx.AsyncHTTPTransport() as upstream:

        async def proxy(scope, receive, send):
            request = Request(scope, receive)
            assert request.url.path.startswith(strips)
            address = f"http://127.0.0.1:{inner}{request.url.path.removeprefix(strips)}?{request.url.query}"
            headers = [*request.headers.items(), ("x-forwarded-proto", "https")]
            answer = await upstream.handle_async_request(
                httpx.Request(request.method, address, headers=headers, content=await request.body())
            )
            response = Response(await answer.aread(), answer.status_code)
            response.raw_headers = answer.headers.raw
            await response(scope, receive, send)

        async with served(proxy, ssl_certfile=folder / "proxy.pem", server_header=False, date_header=False) as port:
            origin = f"https://127.0.0.1:{port}"
            options = {"verify": trusted, "trust_env": False, "follow_redirects": True, "timeout": 60}
            async with httpx.AsyncClient(base_url=origin, headers={"origin": origin}, **options) as http:
                yield Visitor(http)


@pytest.mark.filterwarnings("ignore:The `root_path` parameter is deprecated")
@pytest.mark.parametrize("root_path", ["", "/admin"])
async def test_mounted_with_its_own_sign_in_behind_a_tls_proxy(client, url, tmp_path, root_path):
    await bill_all(client, url, Billing(broken=["charge"]), ["c1"])
    site, base = FastAPI(root_path=root_path), f"{root_path}/ops"
    site.mount("/ops", Dashboard(client, authenticate=lambda request: request.headers.get("x-user")))
    async with behind_tls(site, tmp_path, strips=root_path) as visitor:
        assert (await visitor.open(f"{base}/")).status == 403
        visitor.http.headers["x-user"] = "ann@example.com"
        plan = await visitor.click(await visitor.open(f"{base}/failures"), "Plan recovery")
        plan = await visitor.press(plan, "Update the plan", {"fork.reason": "It is back"})
        page = await visitor.press(await visitor.press(plan, "Fork 1 workflow"), "Pause", {"reason": "Lunch"})
        assert page.url.path == f"{base}/recovery" and "Sign out" not in page.html
        assert "ann@example.com Pause Lunch" in page.text and "ann@example.com Start It is back" in page.text
        assert (await visitor.http.get(f"{base}/static/live.js")).status_code == 200
        assert [(each.secure, each.path) for each in visitor.http.cookies.jar] == [(True, base)]
        elsewhere = {"origin": "https://127.0.0.1:1"}
        assert (await visitor.press(page, "Cancel the recovery", headers=elsewhere)).status == 403


async def test_a_shared_token_asks_for_a_name_and_signs_out_behind_a_tls_proxy(client, tmp_path):
    await client.start(forkflow.Call("bill"))
    async with behind_tls(Dashboard(client, token=TOKEN), tmp_path) as visitor:
        asked = await visitor.open("/queues", token=TOKEN)
        assert (
            "Who are you?" in asked.text and (await visitor.http.post("/queue/pause?name=default")).status_code == 401
        )
        await visitor.press(asked, "Sign in", {"user": " Zoë; <b> "})
        page = await visitor.press(await visitor.open("/queues", user="someone else"), "Pause")
        assert [(each.verb, each.subject, each.by) for each in await client.actions()] == [
            ("pause", "default", "Zoë; <b>")
        ]
        assert all(each.secure for each in visitor.http.cookies.jar)
        assert (await visitor.press(page, "Sign out", {"csrf": "guess"})).status == 403
        assert (await visitor.press(page, "Sign out")).status == (await visitor.open("/queues")).status == 401


@pytest.fixture
async def reader_url(sql, direct_url, database_name):
    role = f"{database_name}_reader"
    await sql.execute(f"""
        CREATE ROLE {role}; GRANT {role} TO CURRENT_USER; GRANT USAGE ON SCHEMA forkflow TO {role};
        GRANT SELECT ON ALL TABLES IN SCHEMA forkflow TO {role}
    """)
    yield with_options(direct_url, role=role)
    await sql.execute(f"DROP OWNED BY {role}; DROP ROLE {role}")


async def test_a_role_that_can_only_select_sees_every_page_and_changes_nothing(client, url, reader_url):
    await bill_all(client, url, Billing(broken=["charge"]), ["c1", "c2"])
    async with Worker(Billing().app, url):
        recovery = await client.fork_many(Filter(ids="c1"), hold_before="charge")
        await recovery.finished()
    fork = (await client.get("c1")).forked_to
    async with forkflow.connect(reader_url, migrate=False) as reader:
        async with signed_in(reader, read_only=True) as visitor:
            for path in PAGES:
                query = {"id": fork, "part": "input"} if path.startswith("/workflow/") or path == "/workflow" else {}
                query = {"id": recovery.id} if path.startswith("/recovery") else query
                assert (await visitor.open(path, **query)).status == 200, path
            assert "Would be forked 1" in (await visitor.open("/plan", status="ERROR")).text
        async with signed_in(reader) as visitor:
            page = await visitor.press(await visitor.open("/recovery", id=recovery.id), "Release the hold")
            assert page.status == 503 and "permission denied" in page.text
    assert (await recovery.progress()).is_at_hold
