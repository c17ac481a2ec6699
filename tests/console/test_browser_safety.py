"""What only a browser shows: stale pages, double clicks, dialogs and a narrow screen."""

import asyncio

import pytest
from playwright.async_api import expect

from forkflow import Filter
from forkflow_console.dashboard import Dashboard
from forkflow_workers import Worker
from tests.billing import Billing
from tests.console.browser import press, sign_in
from tests.dashboard import TOKEN, served
from tests.support import until
from tests.terminal import bill_all


class Site:
    """A dashboard that can be replaced, as by a restart, or made to hang, as when its database is down."""

    def __init__(self, client):
        self.dashboard, self.is_up = Dashboard(client, token=TOKEN), asyncio.Event()
        self.is_up.set()
        self.waiting = 0

    async def __call__(self, scope, receive, send):
        self.waiting += 1
        await self.is_up.wait()
        self.waiting -= 1
        await self.dashboard(scope, receive, send)


@pytest.fixture
async def site(client, page):
    site = Site(client)
    async with served(site) as port:
        site.address = f"http://127.0.0.1:{port}"
        await sign_in(page, f"{site.address}/?token={TOKEN}")
        yield site
        site.is_up.set()
        await page.goto("about:blank")


async def test_controls_survive_a_new_plan_and_a_stale_resume_lifts_no_hold(page, site, client, url):
    await bill_all(client, url, Billing(broken=["charge"]), ["c1", "c2"])
    fix, state = Billing(rate=11), page.locator("h1 .badge")
    await client.queue("default").pause()
    async with Worker(fix.app, url):
        await page.goto(f"{site.address}/plan?status=ERROR")
        await page.get_by_label("Hold before").select_option("charge")
        typed = {"Rate": "500/s", "Pause above": "1", "Reason, for the record": "New prices"}
        for label, text in typed.items():
            await page.get_by_label(label, exact=True).fill(text)
        await page.get_by_label("Start again from").select_option("generate_invoice")
        await page.get_by_label("Rate", exact=True).press("Enter")  # which updates the plan, and forks nothing
        await page.wait_for_url("**fork.from_step=generate_invoice**")
        await press(page, "Fork 2 workflows")
        await page.get_by_role("button", name="Pause").dblclick()
        await expect(state).to_have_text("Paused")
        (info,) = [info async for info in client.recoveries()]
        controls = [info.options[name] for name in ("hold_before", "rate", "max_failure_rate")]
        assert (info.reason, info.by, controls) == ("New prices", "Ann", ["charge", 500, 0.01])

        # A colleague resumes and pauses again, while the dialog is open and text is selected.
        await page.wait_for_load_state()
        await page.locator(".headline").select_text()
        await press(page, "Resume…")
        for key in ["Tab"] * 4 + ["Shift+Tab"] * 4:
            await page.keyboard.press(key)
            await expect(page.locator("dialog :focus")).to_have_count(1)
        recovery = client.recovery(info.id)
        site.is_up.clear()  # so that the page never sees it running, which would close the dialog
        await until(lambda: site.waiting)
        await recovery.resume(by="Bob")
        await recovery.pause("Not yet", by="Bob")
        site.is_up.set()
        await expect(page.locator("#history")).to_contain_text("Not yet")
        await press(page, "Resume the recovery")
        await expect(page.locator("main")).to_contain_text("has changed since you looked")

        await page.get_by_role("link", name="See how it stands now").click()
        await page.locator(".headline").select_text()
        await recovery.resume(by="Bob")
        await client.queue("default").resume()
        await expect(state).to_have_text("Held")
        await page.get_by_role("link", name="Check the held calls").click()
        await expect(page.locator("#fields")).to_contain_text("20 → 22")
        assert fix.charges == []
        await press(page, "Release…")
        await press(page, "Release the hold")
        await expect(state).to_have_text("Finished")


async def test_a_double_click_pauses_and_every_action_fits_a_phone(page, site, client, url):
    app = Billing().app

    @app.workflow
    async def report() -> None: ...

    app.queue("a-queue-with-a-long-name", concurrency=4, per_key=1)
    app.schedule("30 2 29 2 *", report, timezone="Europe/Berlin")
    billing = Billing("v0")
    billing.broken["charge"] = TimeoutError
    await bill_all(client, url, billing, ["c1"])
    await page.set_viewport_size({"width": 390, "height": 800})
    async with Worker(billing.app, url), Worker(app, url):
        await page.goto(f"{site.address}/queues")
        await page.get_by_role("button", name="Pause").click()
        resume = page.get_by_role("button", name="Resume…")
        await expect(resume).to_be_visible()
        await page.wait_for_load_state()
        await resume.dispatch_event("click", {"detail": 2})  # the second half, on the page that the first half loaded
        await expect(page.locator("dialog[open]")).to_have_count(0)
        assert (await client.queue("a-queue-with-a-long-name").get()).paused

        recovery = await client.fork_many(Filter(ids="c1"), version="absent", rerun=["charge"], rate=1e-6, branch=True)
        paths = "/queues", "/schedules", "/workers", "/doubts", "/plan?id=c1", f"/recovery?id={recovery.id}"
        for path in paths:
            await page.goto(site.address + path)
            edges = await page.locator(":is(.button, footer button):visible").evaluate_all(
                "buttons => buttons.map(each => each.getBoundingClientRect().right)"
            )
            assert len(edges) > 1 and max(edges) <= 390, path
    await press(page, "Sign out Ann")
    await expect(page.get_by_label("Token")).to_be_visible()


async def test_a_page_stays_current_or_says_that_it_is_not(page, site, client):
    await page.goto(f"{site.address}/recoveries")
    await client.fork_many(Filter(), reason="A colleague's")
    await expect(page.get_by_role("link", name="A colleague's")).to_be_visible()
    site.is_up.clear()
    await expect(page.get_by_text("This page can't be updated")).to_be_visible()
    site.dashboard = Dashboard(client, token=f"another-{TOKEN}")
    site.is_up.set()
    await expect(page.get_by_text("You are signed out")).to_be_visible()
