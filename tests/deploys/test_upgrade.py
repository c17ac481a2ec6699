import asyncio
import json
from contextlib import suppress

import pytest
from pydantic import SecretStr

import forkflow
from forkflow import Call, Filter
from forkflow.histories import upgrading
from forkflow_console.exits import Exit
from forkflow_workers import Worker
from tests.deploys.shop import MONTH, shop, until_count
from tests.support import until
from tests.timeouts import lengthening


async def test_an_upgrade_keeps_ids_timers_attempts_messages_children_and_dedupe(client, url, clock):
    log = []
    async with Worker(shop("v1", log), url):
        family, dunning = await client.start(Call("family"), dedupe="d"), await client.start(Call("dunning"))
        delayed = await client.start(Call("which"), delay=MONTH, version="v1")
        await family.send("note", "hello")
        await until_count(client, 3, status="WAITING")
    before = {each.id: each.wake_at async for each in client.list()}

    async with Worker(shop("v2", log), url):
        assert await client.upgrade(family.id) == forkflow.Upgrade(2, [], 0)
        assert await client.upgrade(Filter(), "v2") == forkflow.Upgrade(2, [], 0)
        assert {each.id: each.wake_at async for each in client.list(Filter(version="v2"))} == before
        assert (await client.start(Call("family"), dedupe="d")).id == family.id
        await clock.skip(days=31)
        assert [await each.result() for each in (family, dunning, delayed)] == [["v2", "hello"], "v2", "v2"]
    assert sorted(log) == [("attempt", 1), ("attempt", 2), ("charge", "child")]


async def test_misfits_stay_and_are_named_until_code_that_fits_adopts_them(client, url, processes, monkeypatch):
    monkeypatch.setattr(upgrading, "BATCH_SIZE", 2)
    log = []
    async with Worker(shop("v1", log), url):
        await client.start_many(Call("subscribe", customer=str(n)).options(id=f"s{n}") for n in range(5))
        await client.start(Call("dunning"))
        await until_count(client, 6, status="WAITING")

    async with Worker(shop("v2", log, checks_fraud=True), url):
        result = await client.upgrade(Filter(version="v1"))
        assert (result.upgraded, [(each.step, each.count) for each in result.problems]) == (1, [("charge", 5)])
        assert "check_fraud" in result.problems[0].message
        code, output = await processes.run("doctor", "--url", url)
        assert code == Exit.FAILED
        assert "v2 doesn't fit 5 of subscribe" in output
        code, output = await processes.run("upgrade", "s0", "--json", "--url", url)
        assert (code, json.loads(output)["problems"][0]["sample_ids"]) == (Exit.FAILED, ["s0"])

    async with Worker(shop("v3", log, adopt=True), url):
        await until_count(client, 6, version="v3", status="WAITING")
    assert await client.misfits() == []
    assert len(log) == 6


async def test_a_workflow_is_not_moved_to_a_version_that_does_not_serve_its_queue(client, url):
    for queue in ("mail", "billing", "reports"):
        await client.start(Call("which"), delay=MONTH, version="v1", queue=queue, id=queue)
    async with Worker(shop("v2", []), url, queues="mail"), Worker(shop("v2", []), url, queues="reports"):
        for version, upgraded in (None, 2), ("v2", 0):
            result = await client.upgrade(Filter(version="v1"), version)
            (problem,) = result.problems
            assert (result.upgraded, problem.error, problem.sample_ids) == (upgraded, "UnservedQueue", ["billing"])
            assert "serves the queue 'billing'" in problem.message
        await client.start(Call("retired"), version="v1", queue="mail", id="retired")
        assert [each.error for each in (await client.upgrade("retired")).problems] == ["UnknownWorkflow"]
    assert (await client.get("billing")).version == "v1"


async def test_adoption_leaves_versions_that_are_live_or_yet_to_be_deployed(client, url):
    for version in ("gone", "live"):
        async with Worker(shop(version, []), url):
            pass
    for version in ("gone", "live", "next"):
        await client.start(Call("which"), delay=MONTH, version=version, id=version)
    async with Worker(shop("live", []), url), Worker(shop("new", [], adopt=True), url):
        await until_count(client, 1, version="new")
        assert [each.version async for each in client.list()] == ["new", "live", "next"]


async def test_a_running_workflow_is_upgraded_when_it_waits_although_the_caller_has_gone(client, url, monkeypatch):
    monkeypatch.setattr(upgrading, "PATIENCE_SECONDS", 0)
    gate = asyncio.Event()

    def gated(app):
        @app.step
        async def wait() -> None:
            await gate.wait()

        @app.workflow
        async def job() -> None:
            await wait()
            await forkflow.sleep(MONTH)

        return app

    apps = [gated(forkflow.App(version)) for version in ("v1", "v2")]

    async with Worker(apps[0], url):
        await client.start(Call("job"), id="j")
        await until_count(client, 1, status="RUNNING")
        async with Worker(apps[1], url):
            assert await client.upgrade("j") == forkflow.Upgrade(0, [], 1)
            gate.set()
            await until_count(client, 1, version="v2", status="WAITING")


async def test_a_history_that_grows_during_its_check_is_checked_again(client, url, sql, monkeypatch):
    checked, find_misfits = [], upgrading.find_misfits

    async def check(app, recordings):
        checked.extend(each.version for each in recordings)
        if len(checked) == 1:
            await sql.execute("UPDATE forkflow.run SET crashes = 0")  # as any claim would
        return await find_misfits(app, recordings)

    monkeypatch.setattr(upgrading, "find_misfits", check)
    await client.start(Call("which"), delay=MONTH, version="v1", id="w")
    async with Worker(shop("v2", []), url):
        assert (await client.upgrade("w")).upgraded == 1
    assert checked == ["v1", "v1"]


async def test_what_no_live_worker_could_run_is_not_upgraded(client, url):
    await client.start(Call("retired"), version="v1", id="r")
    await client.start(Call("subscribe", client="ann"), version="v1")
    async with Worker(shop("v2", []), url):
        with pytest.raises(forkflow.NotFound, match="'v3' has no live worker"):
            await client.upgrade("r", "v3")
        result = await client.upgrade(Filter())
    assert (result.upgraded, {each.workflow for each in result.problems}) == (0, {"retired", "subscribe"})
    assert await until(client.stranded)


async def test_a_version_that_lacks_the_key_to_a_secret_takes_nothing_over(client, url, monkeypatch):
    async def call_api(token: SecretStr) -> None: ...

    monkeypatch.setenv("FORKFLOW_KEYS", key := forkflow.new_key())
    await client.start(Call("call_api", token=SecretStr("t")), version="v1", delay=MONTH, id="c")
    (app := forkflow.App("v2")).workflow(call_api)
    async with Worker(app, url):
        monkeypatch.setenv("FORKFLOW_KEYS", forkflow.new_key())
        assert [each.error for each in (await client.upgrade("c")).problems] == ["MissingKey"]
        monkeypatch.setenv("FORKFLOW_KEYS", key)
        assert (await client.upgrade("c")).upgraded == 1


async def test_timers_continued_histories_and_clean_up_go_on_after_an_upgrade(client, url, clock):
    log = []

    def endless(version):
        app = forkflow.App(version)

        @app.step(once=True)
        async def release() -> None:
            log.append(version)

        @app.workflow
        async def poll(round: int) -> str:
            if round < 2:
                await forkflow.continue_as(poll(round + 1))
            try:
                await asyncio.wait_for(forkflow.receive("never"), MONTH.total_seconds())
            except TimeoutError:
                return version
            finally:
                await release()

        return app

    async with Worker(endless("v1"), url):
        kept, cancelled = [await client.start(Call("poll", round=0)) for _ in range(2)]
        await until_count(client, 2, status="WAITING")
    await client.cancel(cancelled.id)
    async with Worker(endless("v2"), url):
        assert [await client.upgrade(each.id) for each in (kept, cancelled)] == [forkflow.Upgrade(1, [], 0)] * 2
        with pytest.raises(forkflow.WorkflowCancelled):
            await cancelled.result()
        await clock.skip(days=31)
        assert await kept.result() == "v2"
    assert log == ["v2", "v2"]


async def test_a_parent_that_waits_for_a_cancelled_childs_clean_up_is_upgraded(client, url):
    def release(version):
        app = forkflow.App(version)

        @app.workflow
        async def saga():
            try:
                await forkflow.receive("never")
            finally:
                await forkflow.receive("end")

        @app.step
        async def fall_back(): ...

        @app.workflow
        async def trip(seconds):
            with suppress(TimeoutError):
                await asyncio.wait_for(saga(), seconds)
            await fall_back()

        return app

    async def has_given_up():
        return "CANCELLED" in [step.status for step in await trip.steps()]

    async def is_cleaning_up():
        return await client.count(Filter(workflow="saga", status=["RUNNING", "WAITING"]))

    async def has_settled():
        return await is_cleaning_up() or (await trip.get()).status == "SUCCESS"

    async with Worker(release("v1"), url):
        for seconds in lengthening(0.3):  # a child that hadn't begun has no clean-up
            trip = await client.start(Call("trip", seconds=seconds))
            await until(has_given_up)
            await until(has_settled)
            if await is_cleaning_up():
                break
    async with Worker(release("v2"), url):
        result = await client.upgrade(forkflow.Filter(workflow="trip"), "v2")
    assert (result.problems, result.pending, (await trip.get()).version) == ([], 0, "v2")
