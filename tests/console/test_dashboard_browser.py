"""The dashboard in headless Chromium."""

import os
import re
import signal
import sys

import pytest
from playwright.async_api import expect

import forkflow
from forkflow_workers import Worker
from tests.console.browser import press, sign_in
from tests.support import FORKFLOW, until


async def link_of(process):
    await until(lambda: "?token=" in process.output() or process.returncode is not None, timeout=90)
    assert process.returncode is None, process.output()
    return re.search(r"http://\S+", process.output())[0]


async def plan(page, cause):
    await page.get_by_role("link", name="Failures", exact=True).first.click()
    await page.locator("article", has_text=cause).get_by_role("link", name="Plan recovery").click()


async def choose(page, step, version):
    await page.wait_for_load_state()
    await page.get_by_label("Start again from").select_option(step)
    await page.get_by_label("On version").select_option(version)
    await expect(page.locator("#planned")).to_have_attribute("inert", "")  # so the old plan can't be confirmed
    await press(page, "Update the plan")
    await page.wait_for_url(f"**fork.version={version}&**")


@pytest.mark.timeout(240)
async def test_the_billing_incident_from_outage_to_audit(page, processes):
    arguments = "--customers", "280", "--dashboard"
    demo = await processes.start(sys.executable, "-m", "examples.billing.demo", *arguments, BROWSER="true")
    state, main = page.locator("h1 .badge"), page.locator("main")
    try:
        await sign_in(page, await link_of(demo))
        assert "token" not in page.url
        await expect(page.locator("#failures")).to_contain_text(re.compile("60.*ProviderDown.*40.*InvalidAmount", re.S))

        # The outage. It starts slowly, so that there is time to pause it.
        await plan(page, "ProviderDown")
        await expect(main).to_contain_text("and the code fits")
        await page.get_by_label("Rate", exact=True).fill("1/h")
        await page.get_by_role("button", name="Fork 60 workflows").dblclick()
        await expect(page.locator(".headline")).to_contain_text("1 of 60 succeeded")
        await press(page, "Pause")
        await expect(state).to_have_text("Paused")
        await press(page, "Resume…")
        await press(page, "Resume the recovery")
        await expect(state).to_have_text("Forking")
        await press(page, "Cancel…")
        await press(page, "Cancel the recovery")
        await expect(state).to_have_text("Cancelled")
        await plan(page, "ProviderDown")
        await press(page, "Fork 59 workflows")
        await expect(main).to_contain_text("Every workflow in this recovery succeeded.")

        # The canary stops the fix that doesn't work.
        await plan(page, "InvalidAmount")
        await choose(page, "generate_invoice", "v1.1")
        await press(page, "Fork 40 workflows")
        await expect(state).to_have_text("Paused")
        await expect(page.get_by_role("link", name="Failed again")).to_contain_text("20")
        await press(page, "Cancel…")
        await press(page, "Cancel the recovery")
        await expect(state).to_have_text("Cancelled")

        # Try v2 on one of them, and check its invoice.
        await page.get_by_role("link", name="Failed again").click()
        await page.locator("tbody a").first.click()
        await page.locator(".step", has_text="generate_invoice").get_by_role("link", name="Fork from here").click()
        await choose(page, "1", "v2")
        await press(page, "Fork this workflow")
        await expect(state).to_have_text("Success")
        await expect(page.locator(".tree li")).to_have_count(3)
        await page.get_by_role("link", name="Compare with source").click()
        await expect(page.locator(".compared", has_text="generate_invoice").locator("ins")).to_contain_text("amount")

        await page.get_by_role("link", name="Failures", exact=True).click()
        await page.get_by_role("link", name="Plan for all 39").click()
        await choose(page, "generate_invoice", "v2")
        await press(page, "Fork 39 workflows")
        await page.get_by_role("link", name="See whether other failures remain").click()
        await expect(main).to_contain_text("No unrecovered failures")
        await page.get_by_role("link", name="Recoveries").click()
        await expect(page.locator("tbody .badge")).to_have_text(["Finished", "Cancelled", "Finished", "Cancelled"])
    finally:
        os.killpg(demo.pid, signal.SIGINT)  # as Ctrl-C does; the demo then stops its database
        code = await demo.wait()
    assert code == 0 and "Each of the 280 customers was charged exactly once" in demo.output(), demo.output()
    assert "Traceback" not in demo.output()


async def test_the_keyboard_the_theme_and_a_live_page(page, processes, app, client, url):
    @app.step
    async def greet() -> str:
        return "<b>hello</b>"

    @app.workflow
    async def wait() -> None:
        await greet()
        await forkflow.receive("go")
        await forkflow.receive("never")

    id = "../a/b?c#d%e\n"
    server = await processes.start(*FORKFLOW, "dashboard", "--url", url, "--port", "0")
    async with Worker(app, url):
        await client.start_many([wait().options(id=id), wait().options(id="newer")])
        await sign_in(page, await link_of(server))
        await page.keyboard.type("gl")
        await page.wait_for_url("**/workflows")
        await page.keyboard.type("jj\n")
        await expect(page.locator("h1 .id")).to_have_text(r"../a/b?c#d%e\n")
        await expect(page.locator(".step")).to_have_count(2)
        await page.wait_for_load_state()
        await page.keyboard.type("j\n")

        # An update leaves the step open, and the focus on it.
        await client.send(id, "go")
        await expect(page.locator(".step")).to_have_count(3)
        await expect(page.get_by_text('"<b>hello</b>"')).to_be_visible()
        await expect(page.locator(".step summary").first).to_be_focused()

        await page.get_by_role("link", name="Fork…").click()
        await page.get_by_label("Cancel it first").check()
        await press(page, "Update the plan")
        await expect(page.get_by_role("button", name="Fork this workflow")).to_be_visible()

        async def background():
            return await page.evaluate("getComputedStyle(document.body).backgroundColor")

        light = await background()
        await page.emulate_media(color_scheme="dark")
        dark = await background()
        await page.emulate_media(color_scheme="light")
        await press(page, "Light or dark")
        await page.wait_for_load_state()
        await page.keyboard.type("/newer\n")
        await page.wait_for_url("**/workflow?id=newer")
        assert light != dark == await background()

        server.terminate()
        await expect(page.get_by_text("This page can't be updated")).to_be_visible()
