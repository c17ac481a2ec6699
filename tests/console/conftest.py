"""One Chromium for all the browser tests. Each gets a context of its own, with its own cookies."""

import subprocess
import time

import pytest

from tests.support import program

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="session")
def chromium_address(tmp_path_factory):
    profile = tmp_path_factory.mktemp("chromium")
    options = "--headless", "--no-sandbox", "--no-first-run", "--disable-dev-shm-usage", "--remote-debugging-port=0"
    command = [program("chromium"), *options, *QUIET, f"--user-data-dir={profile}", "about:blank"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port = profile / "DevToolsActivePort"
            while not (port.exists() and "\n" in port.read_text()):
                assert process.poll() is None
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port.read_text().split()[0]}"
        finally:
            process.terminate()


@pytest.fixture
async def page(chromium_address):
    from playwright.async_api import async_playwright

    async with async_playwright() as playwright:
        context = await (await playwright.chromium.connect_over_cdp(chromium_address)).new_context()
        page, complaints = await context.new_page(), []
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda message: "Content Security" in message.text and complaints.append(message.text))
        yield page
        await context.close()
    assert not complaints
