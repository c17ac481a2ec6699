"""What is confirmed is what happens, every figure is true, and search forgives."""

import asyncio
import re
import time
from datetime import UTC, datetime

import pytest

import forkflow
from forkflow import Call, Filter
from forkflow_console import text
from forkflow_console.terminal.session import Session
from forkflow_workers import Worker
from tests.billing import Billing
from tests.dashboard import run_all, signed_in
from tests.support import ended, forever, until, until_status
from tests.terminal import bill_all, cli_fixture  # noqa: F401


@pytest.fixture
async def visitor(client):
    async with signed_in(client) as visitor:
        yield visitor


async def test_the_controls_go_with_a_remedy_and_refusals_name_them(client, url, visitor):
    billing = Billing()
    billing.broken["charge"] = TimeoutError
    await bill_all(client, url, billing, [f"c{number}" for number in range(21)])
    async with Worker(Billing().app, url):
        plan = await visitor.open("/plan", status="ERROR")
        assert plan.all("form", "Update")[0]["fields"]["fork.canary"] == "20"
        typed = {
            "fork.hold_before": "charge",
            "fork.canary": "",
            "fork.max_failure_rate": "0.5",
            "fork.reason": "Asked",
        }
        plan = await visitor.press(plan, "in doubt took effect", typed)
        for wrong, complaint in [
            ({"fork.canary": "1", "fork.canary_timeout": "0"}, "Canary timeout: '0' is no time"),
            ({"fork.canary": "0"}, "Canary: It must be"),
            ({"fork.rate": "5/0s"}, "Rate: '0s' is no time"),
            ({"fork.max_failure_rate": "101"}, "Pause above: '101%' isn't"),
            ({"fork.hold_before": "look_up_usage"}, "would hold nothing"),
        ]:
            assert complaint in (await visitor.press(plan, "Fork 21 workflows", wrong)).text
        recovery = client.recovery((await visitor.press(plan, "Fork 21 workflows")).url.params["id"])
        assert (await recovery.finished()).held == 21
        refused = await visitor.open("/plan", {"fork.cancel": "on", "status": "WAITING"})
        assert (await visitor.click(refused, f"Recovery {recovery.id[:8]}")).url.params["id"] == recovery.id
    info = await recovery.get()
    assert (info.reason, info.options["canary"], info.options["max_failure_rate"]) == ("Asked", None, 0.005)


@pytest.mark.parametrize(("command", "status"), [("cancel", "PENDING"), ("purge", "CANCELLED")])
async def test_cancel_and_purge_act_on_what_they_showed(cli, client, monkeypatch, command, status):
    async def add(id):
        await client.start(Call("bill"), id=id)
        await client.cancel(Filter(ids=id if status == "CANCELLED" else ()))

    loop = asyncio.get_running_loop()
    monkeypatch.setattr(
        Session, "confirm", lambda *_, **__: asyncio.run_coroutine_threadsafe(add("late"), loop).result()
    )
    await add("shown")
    await cli(command, "--status", status, "--reason", "Tidying")
    assert [info.id async for info in client.list(Filter(status=status))] == ["late"]
    assert [(each.verb, each.subject, each.reason) for each in await client.actions()] == [
        (command, "of 1 workflow", "Tidying")
    ]


async def test_an_action_is_refused_once_its_subject_has_changed(client, visitor):
    await client.start(Call("bill"), id="a")
    queues, workflow = await visitor.open("/queues"), await visitor.open("/workflow", id="a")
    paused = await visitor.press(queues, "Pause")
    await client.record_action("pause", "queue", "default", by="bob", reason="Another outage")
    assert "pause by bob" in (await visitor.press(paused, "Resume the queue")).text
    fork = await client.fork("a", cancel=True)
    assert (await visitor.press(workflow, "Cancel the workflow")).status == 409
    assert (await client.queue("default").get()).paused and (await fork.get()).status == "PENDING"
    assert "bob Pause queue default Another outage" in (await visitor.open("/history")).text


async def test_one_field_is_overridden_shown_and_compared(app, cli, client, url, visitor):
    @app.step
    async def render(customer: dict) -> dict:
        return {"page": "x" * 3000 + customer["country"]}

    @app.step
    async def invoice() -> dict:
        return {"cents": 1000, "currency": "EUR"}

    @app.workflow
    async def bill(customer: dict) -> dict:
        made = await invoice()
        await render(customer)
        return made | customer

    async with Worker(app, url):
        await run_all(client, [bill({"name": "Ann", "country": "US"}).options(id="a")])
        plan = await visitor.open("/plan", {"id": "a", "fork.from_step": "render"})
        two = await visitor.press(plan, "Update the plan", {"fork.input": "customer.country=DE, customer.name=Bo"})
        assert "Correct the input:" in two.text and "looks like two pairs" in two.text
        flags = "--from-step render --set-input customer.country=DE --set-result invoice.cents=1100"
        typed = {"fork.input": "customer.country=DE", "fork.results": "invoice.cents=1100"}
        plan = await visitor.press(plan, "Update the plan", typed)
        for shown in (plan, await cli("fork", "a", *flags.split(), "--dry-run")):
            assert 'a customer.country "US" "DE" a invoice.cents 1000 1100' in shown.text
        fork = await ended(client.handle((await visitor.press(plan, "Fork this workflow")).url.params["id"]))
    assert fork.result == {"cents": 1100, "currency": "EUR", "name": "Ann", "country": "DE"}
    for shown in (await visitor.open("/workflow/compare", id=fork.id), await cli("compare", fork.id)):
        for words in (
            "Supplied, did not run",
            'input.customer.country "US" "DE"',
            "result.cents 1000 1100",
            'xUS"',
            'xDE"',
        ):
            assert words in shown.text


async def test_fork_from_here_follows_the_step_when_positions_shift(app, client, url, visitor):
    @app.workflow
    async def wait() -> None:
        await asyncio.gather(*(forkflow.receive(topic) for topic in "abc"))

    async with Worker(app, url):
        await client.start(wait(), id="w")
        await until_status(client, "w", "WAITING")
        page = await visitor.open("/workflow", id="w")
        assert "It waits for a message on a, and for a message on b" in page.text
        plan = await visitor.press(await visitor.click(page, "Fork from here", 2), "It is cancelled")
        await client.send("w", "a")
        await until(lambda: client.count(Filter(step_result={"receive": None})))
        fork = await client.get((await visitor.press(plan, "Fork this workflow")).url.params["id"])
    assert (await client.steps("w"))[fork.fork_options["from_step"]].topic == "c"


async def test_a_workflow_says_what_it_runs_why_it_waits_and_how_it_ended(app, cli, client, url, visitor):
    errors = iter(["first try", "second try"])

    @app.step(retry=forkflow.Retry(attempts=3, delay=0.01))
    async def flaky() -> None:
        if message := next(errors, None):
            raise ConnectionError(message)

    @app.step
    async def crunch() -> None:
        await forever()

    @app.workflow
    async def child(number: int) -> None:
        if number == 11:
            raise ValueError
        await forkflow.receive("never")

    @app.workflow
    async def parent() -> None:
        await flaky()
        await asyncio.gather(crunch(), *(child(number) for number in range(12)), return_exceptions=True)

    async def says(words, id="p"):
        return words in (await visitor.open("/workflow", id=id)).text

    await client.start(parent(), id="p")
    await client.start(parent(), id="later", delay=7200)
    assert await says("No live worker runs parent") and await says("It is delayed, and is due in", "later")
    await client.queue("default").pause()
    assert "Its queue, default, is paused" in (await cli("show", "p")).text
    await client.queue("default").resume()
    async with Worker(app, url):
        await until(lambda: client.count(Filter(parent="p", status="ERROR")))
        await until(lambda: runs(client, "p"))
        assert await says("It is running crunch on")
        await client.cancel("p", force=True)
    page = await visitor.open("/workflow", id="p")
    assert "Interrupted" in page.text and "Waiting" not in page.text
    assert re.search(r"failed ones first All children \S+ child Error", page.text)
    for shown in (page, await cli("show", "p", "--step", 0)):
        assert "ConnectionError: first try" in shown.text and "ConnectionError: second try" in shown.text


async def runs(client, id):
    return (await client.doing(id)).running


async def test_the_failed_tile_and_a_failed_recovery_tell_the_truth(client, url, visitor):
    billing = Billing(broken=["charge"])
    await bill_all(client, url, billing, ["c1"])
    async with Worker(billing.app, url):
        recovery = await client.fork_many(Filter(status="ERROR"))
        await recovery.finished()
    assert f"{recovery.id[:8]} Failed" in (await visitor.open("/recoveries")).text
    assert (await visitor.open("/find", id=f" {recovery.id[:8].upper()}")).url.params["id"] == recovery.id
    overview = await visitor.open("/")
    assert "Failed 2" in overview.text and len((await visitor.click(overview, "Failed")).rows) == 2


async def test_search_forgives(cli, client, url, visitor):
    await bill_all(client, url, Billing(broken=["charge"]), ["1234"])
    await client.start(Call("bill", customer=1234), id="number")
    created = re.search(r"Created (.{19} \S+)", (await visitor.open("/workflow", id="1234")).text)[1]
    both, failed = ["number", "1234"], ["1234"]
    for query, expected in [
        ({"input": " customer = 1234 "}, both),
        ({"input": 'customer="1234"'}, failed),
        ({"step_result": "look_up_usage.customer=1234"}, failed),
        ({"workflow": "BILL "}, both),
        ({"id_prefix": "123 "}, failed),
        ({"created_after": created}, both),
        ({"error": "connectionerror "}, failed),
        ({"error": "ConnectionError: CHARGE is do…"}, failed),
        ({"error": "ConnectionError charge  is down for <n>"}, failed),
        ({"error": "ConnectionError at charge"}, failed),
        ({"error": "charge is .*"}, []),
        ({"error": "(\\[{$"}, []),
        ({"error": "Error"}, []),
    ]:
        page = await visitor.open("/workflows", query)
        assert (page.status, page.rows) == (200, expected), query
    assert (await cli("list", "-q", "--input", "customer=1234", "--workflow", "bill ")).out.split() == both
    group = await visitor.click(await visitor.open("/failures", input="customer=1234"), "List")
    assert group.rows == failed
    shared = (await visitor.open("/workflows", created_after="2h")).url.params["created_after"]
    assert datetime.fromisoformat(shared) < datetime.now(UTC)


def test_a_time_is_read_as_it_is_printed(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        moments = [datetime(2026, 10, 25, hour, 30, tzinfo=UTC) for hour in (0, 1)]  # both are 02:30 there
        read = [text.parse_time(f"{text.format_time(moment)} (5m ago)") for moment in moments]
        with pytest.raises(forkflow.InvalidArgument, match="EST isn't this machine's"):
            text.parse_time("2026-10-25 02:30:00 EST")
    time.tzset()
    assert read == moments == [text.parse_time(f"2026-10-25 {each}") for each in ("00:30:00 UTC", "04:30:00 +03")]
