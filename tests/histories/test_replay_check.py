"""Histories are recorded once, on real workers, and then replayed against the same and against changed code."""

import asyncio
import tracemalloc
from contextlib import suppress
from dataclasses import dataclass

import pytest

import forkflow
from forkflow import Filter, HistoryFileError, check_replay
from forkflow.histories import exporting, file
from forkflow_workers.testing import Environment
from forkflow_workers.testing.databases import new_database, with_database
from tests.support import ended, forever, until_steps

DAY = 86400
EVERYTHING = Filter()
FORKED_CHANGES = ["removed", "inserted", "reordered", "arguments", "appended"]


@dataclass
class Quote:
    price: int


@dataclass
class TaxedQuote:
    price: int
    tax: int


class Shop:
    """`change` names the one way in which this code differs from the code that made the histories."""

    def __init__(self, change=None, version="v1"):
        self.app = app = forkflow.App(version=version)
        self.ran = []

        def step(name, returns=str, result="done", **options):
            async def function(item: str) -> returns:
                self.ran.append(name)
                if item == f"no {name}":
                    raise ConnectionError(item)
                if item == f"endless {name}":
                    await forever()
                if item == f"doubtful {name}":
                    raise forkflow.OutcomeUnknown
                return result

            return app.step(name=name, **options)(function)

        quote = step("quote", TaxedQuote if change == "step's result" else Quote, Quote(5))
        reserve = step("hold" if change == "renamed" else "reserve")
        charge, audit = step("charge", once=True), step("audit")
        ship = step("ship", retry=forkflow.Retry(2, delay=DAY))

        Item, Result = Quote if change == "input" else str, TaxedQuote if change == "result" else Quote

        @app.workflow
        async def order(item: Item) -> Result:
            if change == "reordered":
                await reserve(item)
            quoted = await quote(item)
            if change == "inserted" or (change == "patched" and await forkflow.patched("audit")):
                await audit(item)
            if change == "inserted sleep":
                await asyncio.sleep(DAY)
            if change not in ("removed", "reordered"):
                await reserve(item.upper() if change == "arguments" else item)
            if change == "crash":
                raise KeyError(item)
            try:
                await charge(item)
            except ConnectionError as error:
                if change == "fails otherwise":
                    raise LookupError from error
                if change != "handles the failure":
                    raise
            if change != "last removed":
                await ship(item)
            if change == "appended":
                await audit(item)
            return TaxedQuote(quoted.price, 1) if change == "result" else quoted

        @app.workflow(name="family" if change == "workflow renamed" else "parent")
        async def parent() -> None:
            child = await forkflow.spawn(order("spawned"))
            await order("other" if change == "child's arguments" else "awaited")
            await child.result()
            await forkflow.send(forkflow.current().first_id, "note", await forkflow.uuid())
            await forkflow.publish("at", await forkflow.now())

        @app.workflow
        async def approval() -> None:
            with suppress(TimeoutError):
                await forkflow.receive("early", 60)
            await forkflow.receive(
                "verdict" if change == "topic" else "answer", type=Quote if change == "message" else str
            )
            await forkflow.sleep(DAY if change == "shorter sleep" else 30 * DAY)

        @app.workflow
        async def parallel() -> None:
            async def branch(item):
                await reserve(item)
                if (change, item) != ("branch cut short", "b"):
                    await audit(item)

            await asyncio.gather(*map(branch, "ba" if change == "branches swapped" else "ab"))
            with suppress(TimeoutError):
                await asyncio.wait_for(audit("endless audit"), 0.05)
            await asyncio.sleep(0.01)
            racers = [asyncio.create_task(each) for each in (forkflow.sleep(DAY), audit("c"))]
            for loser in (await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED))[1]:
                loser.cancel()
            await asyncio.gather(forkflow.receive("never"), forkflow.sleep(30 * DAY), audit("d"))

        @app.workflow
        async def group() -> None:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(audit("no audit"))
                tasks.create_task(reserve("a"))
                tasks.create_task(forkflow.sleep(DAY))

        self.order, self.parent, self.approval, self.parallel, self.group = order, parent, approval, parallel, group


async def record(url, folder):
    shop = Shop()
    async with Environment(url, shop.app) as env:
        client = env.client
        calls = {item: shop.order(item) for item in ("fine", "no charge", "doubtful charge", "no ship")}
        calls |= {"asked": shop.approval(), "answered": shop.approval(), "cancelled": shop.approval()}
        calls |= {"parent": shop.parent(), "parallel": shop.parallel(), "group": shop.group()}
        calls |= {"late": shop.approval().options(timeout=100), "pending": shop.order("a").options(delay=DAY)}
        await client.start_many(call.options(id=id) for id, call in calls.items())
        await client.send("answered", "answer", "yes")
        await env.skip(600)
        await client.cancel("cancelled")
        await ended(client.handle("cancelled"))
        await ended(await client.fork("no charge"))
        await ended(await client.fork("doubtful charge", results={"charge": "it went through"}))
        await ended(await client.fork("fine", from_step="reserve"))
        await client.start(shop.order("endless charge"), id="running")
        await until_steps(client, "running", 3)
        await client.export(EVERYTHING, folder / "all")
        await client.export(Filter(ids="fine"), folder / "one")
        await client.cancel("running", force=True)

        with env.fail("charge"):
            for change in FORKED_CHANGES:
                await ended(await client.start(shop.order("a"), id=change))
        for change in FORKED_CHANGES:
            await env.deploy(Shop(change, change).app)
            await ended(await client.fork(change))
            await client.export(Filter(version=change), folder / change)


@pytest.fixture(scope="module")
def recorded(server_url, template, tmp_path_factory):
    folder = tmp_path_factory.mktemp("histories")
    with new_database(server_url, template) as name:
        asyncio.run(record(with_database(server_url, name), folder))
    return folder


@pytest.mark.parametrize("change", [None, "patched", "appended", "handles the failure", "shorter sleep"])
async def test_every_kind_of_history_fits_compatible_code_and_no_step_runs(recorded, change):
    shop = Shop(change)
    report = await check_replay(shop.app, recorded / "all")
    assert report, str(report)
    assert (report.replayed, shop.ran) == (18, [])
    assert {each.status for each in file.read(recorded / "all")} == set(forkflow.Status)


@pytest.mark.parametrize(
    ("change", "workflow", "error", "step", "count"),
    [
        ("arguments", "order", "ReplayMismatch", "reserve", 10),
        ("reordered", "order", "ReplayMismatch", "quote", 9),
        ("removed", "order", "UnusedCheckpoint", "reserve", 10),
        ("renamed", "order", "UnusedCheckpoint", "reserve", 10),
        ("inserted", "order", "UnusedCheckpoint", "reserve", 10),
        ("inserted sleep", "order", "UnusedCheckpoint", "reserve", 10),
        ("last removed", "order", "UnusedCheckpoint", "ship", 6),
        ("step's result", "order", "UnloadableValue", "quote", 10),
        ("result", "order", "UnloadableValue", None, 5),
        ("input", "order", "UnloadableValue", None, 11),
        ("crash", "order", "KeyError", None, 10),
        ("fails otherwise", "order", "LookupError", "charge", 2),
        ("workflow renamed", "parent", "UnknownWorkflow", None, 1),
        ("child's arguments", "parent", "ReplayMismatch", "order", 1),
        ("topic", "approval", "ReplayMismatch", "receive", 4),
        ("message", "approval", "UnloadableValue", None, 1),
        ("branch cut short", "parallel", "UnusedCheckpoint", "audit", 1),
        ("branches swapped", "parallel", "ReplayMismatch", "reserve", 1),
    ],
)
async def test_a_change_that_breaks_histories_is_caught(recorded, change, workflow, error, step, count):
    shop = Shop(change)
    report = await check_replay(shop.app, recorded / "all")
    problems = [problem for problem in report.problems if problem.workflow == workflow]
    assert {(problem.error, problem.step) for problem in problems} == {(error, step)}, str(report)
    assert (bool(report), sum(problem.count for problem in problems), shop.ran) == (False, count, [])


@pytest.mark.parametrize("change", FORKED_CHANGES)
async def test_a_fork_fits_the_version_that_ran_it_whatever_that_made_of_its_source(recorded, change):
    report = await check_replay(Shop(change).app, recorded / change)
    assert report, str(report)


async def test_a_fork_on_another_version_is_still_checked(recorded):
    (problem,) = (await check_replay(Shop("removed").app, recorded / "appended")).problems
    assert (problem.error, problem.step) == ("UnusedCheckpoint", "reserve")


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda lines: [], "is empty"),
        (lambda lines: [b"\xff\0" * 100], "isn't a file of histories"),
        (lambda lines: [lines[0].replace(b"2", b"3"), *lines[1:]], "isn't in format 2"),
        (lambda lines: lines[:1], "its end is missing"),
        (lambda lines: lines[:-1], "its end is missing"),
        (lambda lines: [lines[0], lines[1][:200]], "its end is missing"),
        (lambda lines: [lines[0], b"[]\n", lines[2]], "it has changed"),
        (lambda lines: [lines[0], lines[2]], "it has changed"),
        (lambda lines: [line.replace(b"done", b"gone") for line in lines], "it has changed"),
        (lambda lines: [line.replace(b'"generation":0', b'"generation":1') for line in lines], "it has changed"),
        (lambda lines: lines * 2, "it has changed"),
    ],
)
async def test_a_damaged_file_is_refused(recorded, tmp_path, damage, complaint):
    (tmp_path / "damaged").write_bytes(b"".join(damage((recorded / "one").read_bytes().splitlines(keepends=True))))
    with pytest.raises(HistoryFileError, match=complaint):
        await check_replay(Shop().app, tmp_path / "damaged")


async def test_a_check_of_nothing_does_not_pass(tmp_path):
    with pytest.raises(HistoryFileError, match="No such file"):
        await check_replay(Shop().app, tmp_path / "none")
    with file.writing(tmp_path / "none"):
        pass
    with pytest.raises(HistoryFileError, match="holds no histories"):
        await check_replay(Shop().app, tmp_path / "none")


async def test_an_export_is_private_and_whole_and_replaces_only_an_export(client, tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "_PAGE", 3)
    monkeypatch.setattr(exporting, "BATCH_CHARACTERS", 1100)
    await client.start_many(Shop().order("a").options(id=str(number)) for number in range(8))
    (folder := tmp_path / "out").mkdir()
    path, notes = folder / "histories", folder / "notes"
    path.touch(0o644)
    notes.write_text("mine")

    assert await client.export(EVERYTHING, path) == 8
    assert await client.export(EVERYTHING, path, limit=7) == 7
    with pytest.raises(forkflow.NotFound, match="nothing was exported"):
        await client.export(Filter(workflow="other"), path)
    for wrong, complaint in [(notes, "so it stays"), (folder, "so it stays"), (folder / "no" / "such", "Can't write")]:
        with pytest.raises(HistoryFileError, match=complaint):
            await client.export(EVERYTHING, wrong)

    assert "".join(each.id for each in file.read(path)) == "7654321"
    assert (path.stat().st_mode & 0o777, notes.read_text(), set(folder.iterdir())) == (0o600, "mine", {path, notes})


async def test_memory_does_not_grow_with_the_file(client, tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "BATCH_CHARACTERS", 2**18)
    shop, path = Shop(), tmp_path / "histories"
    await client.start_many(shop.order("x" * 100_000) for _ in range(200))
    tracemalloc.start()
    try:
        await client.export(EVERYTHING, path)
        report = await check_replay(shop.app, path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (report.replayed, report.problems) == (200, [])
    assert peak < path.stat().st_size / 3
