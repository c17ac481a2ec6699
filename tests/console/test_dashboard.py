"""What the dashboard's pages show."""

import asyncio
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

import forkflow
from forkflow_console.dashboard.figures.timeline import draw_timeline
from forkflow_workers import Worker
from tests.billing import Billing
from tests.dashboard import run_all, signed_in
from tests.support import ended, until


@pytest.fixture
async def visitor(client):
    async with signed_in(client) as visitor:
        yield visitor


async def test_an_empty_database_says_what_to_do(visitor):
    for path, words in {
        "/": "No workflow ended in the last hour",
        "/failures": "No unrecovered failures",
        "/workflows": "No workflows yet",
        "/workflows?status=error": "No workflow matches",
        "/plan": "No workflow matches",
        "/doubts": "No effect is in doubt",
        "/history": "No action yet",
        "/recoveries": "No recoveries yet",
        "/queues": "No queue has work",
        "/schedules": "No schedules",
        "/workers": "No worker is live",
    }.items():
        page = await visitor.open(path)
        assert page.status == 200 and words in page.text, path


async def test_a_wrong_address_gets_a_page_that_names_the_cause(client, visitor):
    await client.start(forkflow.Call("bill"), id="a")
    for path, status, words in [
        ("/workflow?id=absent", 404, "'absent'"),
        ("/workflow", 400, "1 to 255 characters"),
        ("/workflow?id=%00", 400, "can't contain"),
        ("/workflow?id=a&page=-1", 400, "isn't a whole number"),
        ("/workflow/value?id=a&part=__class__", 404, "The choices are"),
        ("/workflow/value?id=a&part=result&step=7", 404, "no step at position 7"),
        ("/workflow/compare?id=a", 400, "isn't a fork"),
        ("/workflows?status=eror", 400, "Did you mean 'error'"),
        ("/workflows?created_after=soon", 400, "isn't a time"),
        ("/workflows?input=%7B", 400, "JSON"),
        ("/plan?workflwo=bill", 400, "Did you mean 'workflow'"),
        ("/plan?id=a&fork.from_step=-1", 400, "Start again from: It must be a whole number"),
        ("/recovery?id=absent", 404, "no recovery"),
        ("/?window=1y", 400, "15m, 1h"),
    ]:
        page = await visitor.open(path)
        assert page.status == status and words in page.text, (path, page.text)


async def test_the_overview_counts_outcomes_and_leaves_large_counts_until_it_has_loaded(client, url, visitor):
    billing = Billing(broken=[("charge", "c0")])
    async with Worker(billing.app, url):
        await run_all(client, [billing.bill(f"c{number}") for number in range(4)])
        await client.start_many(forkflow.Call("orphan") for _ in range(1200))

        async def overview():
            page = await visitor.open("/")
            return "Succeeded 3 in the last hour Failed 1 25.00%" in page.text and page

        page = await until(overview)
    assert "Backlog 1,000+" in page.text and "1,000+ of orphan" in page.text and "v1 bill 1 0" in page.text
    assert {"success", "error"} <= {rect["class"] for rect in page.all("rect")}
    backlog, failures, _ = [await visitor.open(each["data-load"]) for each in page.elements if "data-load" in each]
    assert backlog.text == "1,200"
    assert failures.rows == ["1"] and "ConnectionError" in failures.text and "ConnectionError" not in page.text


async def test_the_list_pages_both_ways_and_its_address_holds_the_filter(client, visitor):
    await client.start_many(
        forkflow.Call("bill", country="DE" if number % 2 else "US").options(id=f"w{number}") for number in range(240)
    )
    first = await visitor.click(await visitor.open("/workflows"), "Pending")
    first = await visitor.press(first, "Filter", {"input": "country=DE"})
    assert first.url.query == b"status=PENDING&input=country%3DDE"
    second = await visitor.click(first, "Older")
    third = await visitor.click(second, "Older")
    assert first.rows + second.rows + third.rows == [f"w{number}" for number in range(239, 0, -2)]
    assert not first.all("a", "Newer") and not third.all("a", "Older")
    assert (await visitor.click(third, "Newer")).rows == second.rows
    assert not (await visitor.click(second, "Newer")).all("a", "Newer")
    (count,) = [each["data-load"] for each in second.elements if "data-load" in each]
    assert (await visitor.open(count)).text == "120 workflows"

    assert (await visitor.open("/find", id=" w7 ")).url.params["id"] == "w7"
    assert (await visitor.open("/find", id="w")).url.params["id_prefix"] == "w"


async def test_a_workflow_shows_branches_retries_children_forks_and_what_changed(app, client, url, visitor):
    faults = {"flaky": 1, "upload": 1}

    def maybe_fail(name):
        if faults.pop(name, 0):
            raise ConnectionError(f"{name} is down")

    @app.step(retry=forkflow.Retry(attempts=2, delay=0.01))
    async def fetch(part: str) -> Decimal:
        maybe_fail(part)
        return Decimal("1.50")

    @app.step
    async def upload() -> str:
        maybe_fail("upload")
        return "stored"

    @app.workflow
    async def notify() -> None: ...

    @app.workflow
    async def export() -> str:
        async def branch(part):
            await fetch(part)

        await asyncio.gather(branch("flaky"), branch("steady"))
        await notify()
        return await upload()

    async with Worker(app, url):
        await run_all(client, [export().options(id="export")])
        fork = await ended(await client.fork("export", reason="It is back"))
    source = await visitor.open("/workflow", id="export")
    assert "ConnectionError at upload" in source.text and 'raise ConnectionError(f"{name} is down")' in source.text
    assert "fetch 2 attempts" in source.text and '{"$decimal": "1.50"}' in [pre["text"] for pre in source.all("pre")]
    assert len({each["title"] for each in source.elements if each.get("class") == "lane"}) == 2
    assert len(source.all("a", "Fork from here")) == 4 and "inherited" not in source.text
    assert "Parent export" in (await visitor.click(source, "~child", -1)).text

    page = await visitor.click(source, fork.id)
    assert page.text.count("inherited") == 3 and "It is back" in page.text
    assert f"Fork tree export Error v1 {fork.id} Success" in page.text
    comparison = await visitor.click(page, "Compare with source")
    assert "Reused 3 Changed 1" in comparison.text
    changed = await visitor.click(comparison, "Changed 1")
    assert "fetch" not in changed.text
    assert [changed.all(tag)[0]["text"] for tag in ("del", "ins")] == ["ConnectionError: upload is down", '"stored"']

    # A month between the inherited steps and the fork's own must not flatten the bars.
    step = (await client.steps(fork.id))[0]
    at, second = step.started_at, timedelta(seconds=1)
    steps = [replace(step, started_at=start, finished_at=start + second) for start in (at, at + timedelta(days=30))]
    timeline = draw_timeline(fork, steps)
    before, after = timeline.rows
    assert 40 < before.width == after.width and before.width < timeline.cuts[0] < after.left <= 100 - after.width


async def test_many_steps_and_huge_values_are_paged_and_folded(app, client, url, visitor):
    huge = "begin" + "x" * 3_000_000 + "end"

    @app.step
    async def echo(number: int) -> str:
        return huge if number == 0 else f"value {number}"

    @app.workflow
    async def long(padding: str) -> None:
        await echo(0)
        await asyncio.gather(*(echo(number) for number in range(1, 10_000)))
        raise ValueError(huge)

    async with Worker(app, url):
        await run_all(client, [long(huge).options(id="long")])
    fork = await client.fork("long")
    page = await visitor.open("/workflow", id="long")
    last = await visitor.click(page, "Last")
    assert "Steps 1 to 100 of 10,000" in page.text and "Steps 9,901 to 10,000" in last.text
    assert len(last.all("a", "Fork from here")) == 100

    value = await visitor.click(page, "Show all 3.0 MB")
    assert '"beginxx' in value.text and 'xxend"' in (await visitor.click(value, "Last")).text
    assert (await visitor.http.get(value.all("a", "Download")[0]["href"])).json() == huge
    others = [await visitor.open(path) for path in ("/workflows", "/failures", f"/workflow/compare?id={fork.id}")]
    for each in [page, last, value, await visitor.click(page, "Show the whole error"), *others]:
        assert each.status == 200 and len(each.html) < 250_000, each.url


async def test_queues_and_schedules_can_be_paused_resumed_and_run(app, client, url, visitor):
    @app.workflow
    async def report() -> None: ...

    app.queue("a/b", concurrency=4, rate=forkflow.Rate(100, per=60), per_key=1)
    app.schedule("30 2 29 2 *", report, timezone="Europe/Berlin")
    async with Worker(app, url):
        for path, handle, words in [
            ("/queues", client.queue("a/b"), "4 at once, 100/m 1 at once"),
            ("/schedules", client.schedule("report"), "30 2 29 2 * Europe/Berlin"),
        ]:
            page = await visitor.press(await visitor.open(path), "Pause")
            assert words in page.text and "Paused" in page.text and (await handle.get()).paused
            page = await visitor.press(page, "Resume")
            assert not (await handle.get()).paused
        runs = await asyncio.gather(*(visitor.press(page, "Start a run") for _ in range(2)))
        assert runs[0].url == runs[1].url and len((await visitor.click(page, "report")).rows) == 1
        assert "v1 report All" in (await visitor.open("/workers")).text


MARKUP = """"'><mark x="{{ 7*7 }}">\x1b[31m\u202e"""


async def test_names_values_and_errors_stay_text_on_every_page(client, url, visitor):
    app = forkflow.App(version=MARKUP)
    app.queue(MARKUP, concurrency=5)

    @app.step(name=f"ok{MARKUP}")
    async def echo(value: dict) -> dict:
        return value

    @app.step(name=MARKUP)
    async def fail() -> None:
        raise type(f"E{MARKUP}", (Exception,), {})(MARKUP)

    @app.workflow(name=MARKUP, queue=MARKUP)
    async def flow(value: dict | None = None) -> None:
        await echo(value or {})
        await fail()

    app.schedule("0 0 29 2 *", flow)
    async with Worker(app, url):
        call = flow({MARKUP: MARKUP + "\0\ud800"}).options(id=MARKUP, key=MARKUP, attributes={MARKUP: MARKUP})
        await run_all(client, [call])
        await (await client.fork_many(forkflow.Filter(error=MARKUP), MARKUP, reason=MARKUP, by=MARKUP)).finished()

        to_open, seen = ["/", "/workflows?error=<mark>"], {}
        while to_open:
            page = await visitor.open(to_open.pop())
            assert page.status == 200, page.url
            assert not page.all("mark"), page.url
            assert "\x1b" not in page.text and "\u202e" not in page.text, page.url
            for link in filter(None, (each.get("href") or each.get("data-load") for each in page.elements)):
                path, _, query = link.partition("?")
                kind = path, link if path == "/workflow" else query.partition("=")[0]
                if kind not in seen and not link.startswith(("#", "/static")):
                    to_open.append(seen.setdefault(kind, link))
        assert {"/recovery", "/plan", "/workflow/compare", "/workflow/value"} <= {path for path, _ in seen}
    assert r'<mark x="{{ 7*7 }}">\x1b[31m\u202e' in (await visitor.open("/workflow", id=MARKUP)).text
