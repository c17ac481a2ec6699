"""The order service and the agent, run as their commands."""

import re
import sys

import httpx
import pytest

from tests.support import until, until_status


@pytest.fixture
async def serve(processes, direct_url):
    """The service's own engine names its prepared statements, which a pooler in transaction mode would lose."""
    async with httpx.AsyncClient(timeout=30, trust_env=False) as http:

        async def serve():
            server = await processes.start(
                sys.executable, "-m", "examples.orders", "--port", "0", FORKFLOW_DATABASE_URL=direct_url
            )
            await until(lambda: "running on" in server.output() or server.returncode is not None)
            assert server.returncode is None, server.output()
            http.base_url = re.search(r"running on (\S+)", server.output())[1]
            return server, http

        yield serve


async def place(http):
    return (await http.post("/orders", json={"item": "a lamp"})).raise_for_status().json()["id"]


async def progress(http, id):
    return re.findall(r'data: "(.*)"\n', (await http.get(f"/orders/{id}/progress")).text)


async def test_an_order_outlives_its_server_and_ships_once_approved(serve, client):
    server, http = await serve()
    id = await place(http)
    await until_status(client, f"order-{id}", "WAITING")
    server.kill()

    _, http = await serve()
    async with http.stream("GET", f"/orders/{id}/progress") as response:
        events = (line async for line in response.aiter_lines() if line)
        assert await anext(events) == 'data: "waiting for approval"'
        reconnecting = {"Last-Event-ID": (await anext(events)).removeprefix("id: ")}
    async with http.stream("GET", f"/orders/{id}/progress", headers=reconnecting) as response:
        assert (await http.post(f"/orders/{id}/decision", json={"approved": True})).status_code == 202
        rest = [line async for line in response.aiter_lines() if line.startswith("data")]
        assert rest == ['data: "approved"', 'data: "shipped as TRACK-000001"']
    assert (await http.get(f"/orders/{id}")).json() == {"id": id, "item": "a lamp", "status": "shipped"}


async def test_orders_that_go_wrong_are_not_shipped(serve, client, sql, clock):
    _, http = await serve()
    rejected, forgotten = await place(http), await place(http)
    await http.post(f"/orders/{rejected}/decision", json={"approved": False})
    assert await progress(http, rejected) == ["waiting for approval", "rejected"]
    assert (await http.post(f"/orders/{rejected}/decision", json={"approved": True})).status_code == 409

    await until_status(client, f"order-{forgotten}", "WAITING")
    await clock.skip(days=4)
    assert await progress(http, forgotten) == ["waiting for approval", "expired"]

    assert (await http.get("/orders/99/progress")).status_code == 404
    assert (await http.post("/orders", json={"item": "\0"})).status_code == 422

    # A request whose commit fails, after the start, leaves no workflow.
    await sql.execute("DELETE FROM orders; ALTER TABLE orders ADD UNIQUE (item) DEFERRABLE INITIALLY DEFERRED")
    await place(http)
    assert (await http.post("/orders", json={"item": "a lamp"})).status_code == 500
    assert await client.count() == 3


async def test_the_agent_is_forked_from_a_middle_step(processes):
    agent = await processes.start(sys.executable, "-m", "examples.agent")
    assert await agent.wait() == 0, agent.output()
    output = agent.output()
    assert "scripted stand-in" in output
    assert re.findall(r"v\d answers: .*", output) == ["v1 answers: About $400.", "v2 answers: About $625."]
    assert [part.count("  model:") for part in output.split("Fork from there")] == [4, 1]
    assert re.findall(r"^  \d \S+ +(\w+)$", output, re.MULTILINE) == ["reused"] * 5 + ["changed"] * 2
