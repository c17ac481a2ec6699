"""Every command and dashboard page, with a thousand workflows and with a million."""

import asyncio
import html
import os
import re
import secrets
import urllib.request
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from subprocess import DEVNULL, PIPE
from urllib.parse import quote

from benchmarks.console.contents import Contents, contents, rounded_up
from benchmarks.console.requests import COMMANDS, PAGES
from benchmarks.rig.bench import Bench, by_name
from benchmarks.rig.checks import CheckFailed, require
from benchmarks.rig.deployment import FORKFLOW, python
from benchmarks.rig.tables import Ratio
from forkflow_console.exits import Exit

Timer = Callable[[str], Awaitable[float]]  # makes a request, checks that it worked, and gives the seconds it took


async def commands_and_pages(bench: Bench) -> None:
    """One scenario, so that the million is loaded once. A request that fails doesn't stop the rest."""
    counts = [rounded_up(bench.scaled(count)) for count in (1000, 1_000_000)]
    columns = [f"{count:,} workflows" for count in counts]
    problems = []
    async with AsyncExitStack() as stack:
        sites = [await stack.enter_async_context(contents(bench, count)) for count in counts]
        page_timers = [await stack.enter_async_context(_dashboard(site)) for site in sites]
        for groups, timers in ((PAGES, page_timers), (COMMANDS, [partial(_time_command, site) for site in sites])):
            for title, templates in groups.items():
                table = bench.table(f"{title}, ms", Ratio("Ratio", columns[1], columns[:1]))
                for template in templates:
                    row = "`" + re.sub(r"{(?:new_)?(\w+)}", lambda name: name[1].upper(), template) + "`"
                    try:
                        for column, timer in zip(columns, timers, strict=True):
                            table.add(row, column, *[1000 * await timer(template) for _ in bench.repeats])
                    except CheckFailed as problem:
                        problems.append(f"{row}: {problem}")
    if problems:
        raise CheckFailed("\n".join(problems))


async def _time_command(found: Contents, template: str) -> float:
    """A whole process, from its start to its exit."""
    arguments = [await found.fill_in(word) for word in template.split()]
    environment = os.environ | {"FORKFLOW_DATABASE_URL": found.site.url}

    async def run() -> None:
        async with python(*FORKFLOW, *arguments, env=environment, stdin=DEVNULL, stdout=PIPE, stderr=PIPE) as process:
            output, errors = await process.communicate()
        # Other requests leave forks for a version that no worker has, and `doctor` must object to those alone.
        faults = re.findall("^FAIL .*", output.decode(), re.MULTILINE) if template == "doctor" else []
        require("what doctor found", [fault for fault in faults if "version absent" not in fault], [])
        require(f"the exit code, after {errors.decode()!r}", process.returncode, Exit.FAILED if faults else Exit.OK)

    return (await found.site.timed(run()))[0]


@asynccontextmanager
async def _dashboard(found: Contents) -> AsyncIterator[Timer]:
    token, seen = secrets.token_hex(), set()
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    browser.addheaders = [("Authorization", f"Bearer {token}"), ("Cookie", f"forkflow_csrf={token}")]

    def fetch(url: str, form: bytes | None = None) -> tuple[str, str]:
        """The address that it ended at, and the page."""
        try:
            with browser.open(url, form, timeout=120) as response:
                return response.url, response.read().decode()
        except OSError as error:
            raise CheckFailed(str(error)) from None

    async def time_page(template: str) -> float:
        path, _, action = template.partition(" then ")
        url = address + await found.fill_in(path, quote)
        if action:
            return await time_change(url, *action.split())
        if url not in seen:  # templates are compiled on first use
            seen.add(url)
            await asyncio.to_thread(fetch, url)
        return (await found.site.timed(asyncio.to_thread(fetch, url)))[0]

    async def time_change(url: str, action: str, *fields: str) -> float:
        """From pressing the button to having the page that follows."""
        _, page = await asyncio.to_thread(fetch, url)
        if not (button := re.search(rf'action="({re.escape(action)}[^"]*)"(?: name="packed" value="([^"]*)")?', page)):
            raise CheckFailed(f"the page has no button for {action}")
        form = "&".join([html.unescape(button[2] or f"csrf={token}"), *fields]).encode()
        seconds, (ended_at, _) = await found.site.timed(
            asyncio.to_thread(fetch, address + html.unescape(button[1]), form)
        )
        if action == "/fork" and "/recovery?id=" in ended_at:  # so that the next repeat has the same failures
            await found.site.client.recovery(ended_at.rpartition("=")[2]).cancel()
        return seconds

    arguments = ("dashboard", "--url", found.site.url, "--port", "0")
    environment = os.environ | {"FORKFLOW_DASHBOARD_TOKEN": token}
    async with python(*FORKFLOW, *arguments, env=environment, stdout=PIPE) as process:
        if not (link := re.search(r"http://[^/]+", (await process.stdout.readline()).decode())):
            raise CheckFailed("the dashboard didn't start")
        address = link[0]
        yield time_page


SCENARIOS = by_name(commands_and_pages)
