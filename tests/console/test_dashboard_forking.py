"""Planning, confirming and steering forks in the dashboard."""

import asyncio

import pytest

import forkflow
from forkflow import Filter
from forkflow_workers import Worker
from tests.billing import Billing
from tests.dashboard import run_all, signed_in
from tests.support import ended


@pytest.fixture
async def visitor(client):
    async with signed_in(client) as visitor:
        yield visitor


@pytest.fixture
async def billing(url):
    billing = Billing(broken=["charge"])
    async with Worker(billing.app, url):
        yield billing


async def fail(client, billing, *ids):
    await run_all(client, [billing.bill(f"c{number}").options(id=id) for number, id in enumerate(ids)])


async def recoveries(client):
    return [info async for info in client.recoveries()]


async def test_an_id_may_hold_any_character(client, billing, visitor):
    ids = ["a/b", "..", ".", "../queues", "a?b=c&d#e", "100%", "%2F", " a+b ", "line\nbreak\r", "007", "名前😀", "a\\b"]
    await fail(client, billing, *ids)
    billing.broken.clear()
    listing = await visitor.open("/workflows")
    for id, link in zip(reversed(ids), (each for each in listing.all("a") if "data-row" in each), strict=True):
        plan = await visitor.click(await visitor.open(link["href"]), "Fork from here", 1)
        assert "Step 1: generate_invoice" in plan.text
        plan = await visitor.press(plan, "Update the plan", {"fork.from_step": "1"})
        fork = await ended(client.handle((await visitor.press(plan, "Fork this workflow")).url.params["id"]))
        assert (fork.forked_from, fork.status, fork.fork_options["from_step"]) == (id, "SUCCESS", 1)


async def test_a_confirmation_forks_what_was_planned_once_however_often_it_is_sent(client, billing, visitor):
    await fail(client, billing, *map(str, range(30)))
    plan = await visitor.click(await visitor.open("/failures"), "Plan recovery")
    assert "Selected 30 Would be forked 30" in plan.text and "look_up_usage 30 0" in plan.text
    await fail(client, billing, "after the plan")
    billing.broken.clear()

    pages = await asyncio.gather(*(visitor.press(plan, "Fork 30 workflows") for _ in range(3)))
    pages.append(await visitor.press(plan, "Fork 30 workflows"))
    (info,) = await recoveries(client)
    assert {page.url.params["id"] for page in pages} == {info.id}
    assert (info.options["canary"], info.versions, info.by) == (20, {"bill": ["v1"]}, "ann")
    await client.recovery(info.id).finished()
    assert "30 of 30 succeeded" in (await visitor.click(await visitor.open("/recoveries"), info.id[:8])).text
    assert (await visitor.click(await visitor.open("/failures"), "List")).rows == ["after the plan"]


async def test_a_mistake_in_the_confirmation_keeps_what_was_typed(client, billing, visitor):
    await fail(client, billing, "a")
    plan = await visitor.open("/plan", status="ERROR")
    page = await visitor.press(plan, "Fork 1 workflow", {"fork.rate": "fast", "fork.reason": "It is back"})
    assert page.status == 400 and "'fast' isn't a rate" in page.text and not await recoveries(client)
    await visitor.press(page, "Fork 1 workflow", {"fork.rate": "5/s"})
    assert [(info.reason, info.options["rate"]) for info in await recoveries(client)] == [("It is back", 5)]


async def test_a_hold_pause_resume_and_cancel(client, billing, visitor):
    await fail(client, billing, "a", "b")
    await client.fork("b")
    plan = await visitor.open("/plan", ids=["a", "b"])
    assert "1 skipped as already_forked" in plan.text
    await client.queue("default").pause()
    page = await visitor.press(plan, "Fork 1 workflow", {"fork.hold_before": "charge"})
    recovery = client.recovery(page.url.params["id"])
    await recovery.enqueued()

    paused = await visitor.press(page, "Pause")
    assert "It was paused by ann." in paused.text
    assert (await visitor.open(paused.all("a", "1")[-1]["href"])).rows == ["b"]
    await visitor.press(paused, "Resume the recovery")
    await client.queue("default").resume()
    assert "held before 'charge'" in (await recovery.finished()).reason
    stale = await visitor.press(paused, "Resume the recovery", {"once": "from another tab"})
    assert stale.status == 409 and "resume by ann" in stale.text
    held = await visitor.click(stale, "See how it stands now")
    assert "held before 'charge'" in held.text and "Held 1 Under way 0" in held.text and not held.all("form", "Resume")

    page = await visitor.press(held, "Cancel the recovery")
    assert (await recovery.progress()).state == "CANCELLED" and not page.all("form", "Cancel")


async def test_a_refused_fork_says_why_and_an_override_settles_it(client, billing, visitor):
    billing.broken["charge"] = forkflow.OutcomeUnknown
    await fail(client, billing, "a")
    plan = await visitor.open("/plan", id="a")
    assert "It can't be forked like this" in plan.text and not plan.all("form", "Fork this")
    plan = await visitor.press(plan, "Update the plan", {"fork.results": "charge=20"})
    fork = await ended(client.handle((await visitor.press(plan, "Fork this workflow")).url.params["id"]))
    assert fork.result == "c0 paid 20" and len(billing.charges) == 1
    assert f"Its latest fork is {fork.id!r}" in (await visitor.open("/plan", id="a")).text


async def test_a_fork_that_someone_else_made_first_is_refused_with_a_pointer(client, billing, visitor):
    await fail(client, billing, "a")
    plan = await visitor.open("/plan", id="a")
    other = await client.fork("a", 0)
    page = await visitor.press(plan, "Fork this workflow")
    assert page.status == 409 and other.id in page.text and await client.count() == 2


async def test_a_plan_asks_for_a_version_and_shows_code_that_does_not_fit(client, url, visitor):
    billing, renamed = Billing(broken=["charge"]), forkflow.App(version="v2")

    @renamed.step
    async def look_up_usage(customer: str) -> dict: ...

    @renamed.workflow
    async def bill(customer: str, country: str = "US") -> None:
        await look_up_usage(customer.upper())

    async with Worker(billing.app, url):
        await fail(client, billing, "a")
    async with Worker(renamed, url), Worker(Billing("v3").app, url):
        plan = await visitor.open("/plan", status="ERROR")
        assert plan.status == 409 and "v2" in plan.text and "No plan yet" in plan.text
        plan = await visitor.press(plan, "Update the plan", {"fork.version": "v2"})
    assert "didn't fit: ReplayMismatch" in plan.text and plan.all("form", "Fork 1 workflow anyway")


async def test_a_live_workflow_can_be_cancelled_or_moved(client, visitor):
    await client.start_many(forkflow.Call("bill").options(id=id, version="v1") for id in "ab")
    await visitor.press(await visitor.open("/workflow", id="a"), "Cancel the workflow")
    assert (await client.get("a")).status == "CANCELLED"

    plan = await visitor.open("/plan", status="PENDING")
    assert "1 skipped as live" in plan.text
    plan = await visitor.press(plan, "Update the plan", {"fork.cancel": "on", "fork.version": "v2"})
    page = await visitor.press(plan, "Fork 1 workflow")
    assert "No live worker runs bill on v2" in page.text
    await client.recovery(page.url.params["id"]).enqueued()
    assert [(info.forked_from, info.version) async for info in client.list(Filter(status="PENDING"))] == [("b", "v2")]


async def test_recoveries_are_paged(client, visitor):
    for number in range(25):
        await client.fork_many(Filter(), reason=f"r{number}")
    first = await visitor.open("/recoveries")
    assert first.rows + (await visitor.click(first, "Older")).rows == [f"r{number}" for number in range(24, -1, -1)]
