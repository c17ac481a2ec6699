"""Child workflows, and forks of whole trees."""

import asyncio
from collections import Counter
from dataclasses import dataclass

import pytest

import forkflow
from forkflow import Filter, ForkRefused
from forkflow_workers import Worker
from tests.support import ended, forever, replay, until, until_status
from tests.timeouts import lengthening

LIVE = Filter(status=["PENDING", "RUNNING", "WAITING"])


@dataclass
class Paid:
    name: str
    version: str


class Family:
    def __init__(self, version="v1"):
        self.app = app = forkflow.App(version=version)
        self.faults, self.runs, self.keys = {}, Counter(), []

        @app.step
        async def load():
            return list("abc")

        @app.step(once=True)
        async def charge(name):
            self.keys.append((name, forkflow.current().idempotency_key))
            if fault := self.faults.get(name):
                raise fault
            self.runs[f"charge {name}"] += 1

        @app.step
        async def prepare(name):
            self.runs[f"prepare {name}"] += 1
            if self.faults.get(f"prepare {name}"):
                await forever()

        @app.workflow
        async def child(name: str) -> Paid:
            await prepare(name)
            await charge(name)
            return Paid(name, version)

        @app.workflow
        async def parent(style: str) -> list[Paid]:
            calls = [child(name) for name in await load()]
            if style == "gather":
                return await asyncio.gather(*calls)
            if style == "task_group":

                async def run(call):
                    return await call

                async with asyncio.TaskGroup() as group:
                    tasks = [group.create_task(run(call)) for call in calls]
                return [task.result() for task in tasks]
            handles = [await forkflow.spawn(call) for call in calls]
            return [await handle.result() for handle in handles]

        @app.workflow
        async def grandparent() -> list[Paid]:
            return await parent("gather")

        self.child, self.parent, self.grandparent = child, parent, grandparent

    def charges(self):
        return [self.runs[f"charge {name}"] for name in "abc"]


@pytest.fixture
async def family(url):
    family = Family()
    async with Worker(family.app, url, grace=0):
        yield family


async def settle(client):
    async def is_quiet():
        return not await client.count(LIVE)

    await until(is_quiet)


async def child_named(client, name):
    return await anext(client.list(Filter(workflow="child", input={"name": name}, superseded=False)))


@pytest.mark.parametrize("style", ["gather", "task_group", "spawn"])
async def test_children_run_even_on_a_worker_with_one_slot(client, url, sql, style):
    family = Family()
    async with Worker(family.app, url, concurrency=1):
        handle = await client.start(family.parent(style), id="parent")
        assert await handle.result() == [Paid(name, "v1") for name in "abc"]
    assert [info.parent async for info in client.list(Filter(parent="parent"))] == ["parent"] * 3
    assert (await replay(client, sql, family.app, url, "parent")).status == "SUCCESS"
    assert (family.charges(), await client.count()) == ([1, 1, 1], 4)


@pytest.mark.parametrize("style", ["gather", "spawn", "grandparent"])
@pytest.mark.parametrize("child_first", [False, True])
async def test_a_fork_repairs_the_failed_children_and_reuses_the_rest(client, family, style, child_first):
    family.faults = {"a": ValueError("declined"), "c": ValueError("declined")}
    source = await client.start(family.grandparent() if style == "grandparent" else family.parent(style))
    with pytest.raises(ValueError, match="declined"):
        await source.result()
    await settle(client)
    family.faults.clear()
    if child_first:
        await client.fork((await child_named(client, "a")).id)
    assert await (await client.fork(source.id)).result() == [Paid(name, "v1") for name in "abc"]
    assert set(family.runs.values()) == {1}
    assert len(set(family.keys)) == 3
    assert await client.count(Filter(status="ERROR", superseded=False)) == 0


async def test_a_fork_repairs_the_children_that_the_failure_cancelled_on_its_own_version(client, family, url):
    family.faults = {"prepare c": True, "prepare b": True, "a": ValueError("declined")}
    source = await ended(await client.start(family.parent("task_group")))
    assert (source.failed_step, await client.count(Filter(status="CANCELLED"))) == ("child", 2)
    fixed = Family("v2")
    async with Worker(fixed.app, url):
        assert await (await client.fork(source.id, version="v2")).result() == [Paid(name, "v2") for name in "abc"]
    assert (fixed.charges(), fixed.runs["prepare a"]) == ([1, 1, 1], 0)


@pytest.mark.parametrize("from_step", ["load", 0])
async def test_children_after_the_cut_are_new_and_still_charge_once(client, family, from_step):
    family.faults = {"b": ValueError("declined")}
    source = await ended(await client.start(family.grandparent() if from_step == 0 else family.parent("spawn")))
    await settle(client)
    family.faults.clear()
    await (await client.fork(source.id, from_step)).result()
    assert (family.charges(), family.runs["prepare a"], len(set(family.keys))) == ([1, 1, 1], 2, 3)
    assert await client.count(Filter(status="ERROR", superseded=False)) == 0


@pytest.mark.parametrize("from_step", [None, 0])
async def test_a_childs_unknown_outcome_refuses_the_fork_of_the_whole_tree(client, family, from_step):
    family.faults = {"a": ValueError("declined"), "b": forkflow.OutcomeUnknown()}
    source = await ended(await client.start(family.grandparent()))
    await settle(client)
    family.faults.clear()
    with pytest.raises(ForkRefused, match=r"for its child .* isn't known whether step 'charge'"):
        await client.fork(source.id, from_step)
    assert await client.count() == 5
    await (await client.fork((await child_named(client, "b")).id, results={"charge": None})).result()
    await (await client.fork(source.id, from_step)).result()
    assert family.charges() == [1, 0, 1]


@pytest.mark.parametrize("chunk_size", [3, 1000])
async def test_a_filter_that_matches_parents_and_children_repairs_each_once(client, family, monkeypatch, chunk_size):
    monkeypatch.setattr("forkflow.recovery.creating.CHUNK_SIZE", chunk_size)
    family.faults = {"b": ValueError("declined")}
    await client.start_many(family.grandparent() for _ in range(10))
    await settle(client)
    family.faults.clear()
    progress = await (await client.fork_many(Filter(status="ERROR"))).finished()
    await settle(client)
    assert progress.succeeded == progress.selected == 30
    assert (family.charges(), await client.count(Filter(status="SUCCESS"))) == ([10, 10, 10], 50)


async def test_a_fork_with_cancel_takes_over_the_live_children(app, client, url):
    @app.workflow
    async def child():
        return await forkflow.receive("go")

    @app.workflow
    async def parent():
        return await child().options(id="child")

    async with Worker(app, url):
        source = await client.start(parent())
        await until_status(client, source.id, "WAITING")
        fork = await client.fork(source.id, cancel=True)
        await until_status(client, fork.id, "WAITING")
        await client.send("child", "go", "done")
        assert await fork.result() == "done"
    assert await client.count(Filter(workflow="child")) == 1


async def test_a_branchs_children_are_branches(client, family):
    source = await client.start(family.parent("gather"))
    await source.result()
    branch = await ended(await client.fork(source.id, 0, branch=True))
    await settle(client)
    assert "stopped before step 'charge'" in branch.error.message
    assert (family.charges(), await client.count(Filter(superseded=True))) == ([1, 1, 1], 0)


@pytest.mark.parametrize("how", ["cancel", "timeout"])
async def test_nothing_escapes_when_a_root_stops_while_its_tree_is_growing(app, client, url, how):
    @app.step
    async def wait():
        await forever()

    @app.workflow
    async def node(depth):
        if depth == 1:  # ends at once, and leaves its child running
            await forkflow.spawn(node(2))
            return
        for _ in range(10_000 if depth < 3 else 0):
            await forkflow.spawn(node(depth + 1))
        await wait()

    async with Worker(app, url, concurrency=60), Worker(app, url, concurrency=60):
        leaves = Filter(input={"depth": 3})
        if how == "timeout":
            for seconds in lengthening(0.7):
                await ended(await client.start(node(0), timeout=seconds))
                if await client.count(leaves):
                    break
        else:
            root = await client.start(node(0))
            await until(lambda: client.count(leaves))
            assert await root.cancel()
            await ended(root)

        async def all_have_ended():
            return await client.count(LIVE) == 0

        await until(all_have_ended)


async def test_a_child_is_stopped_although_its_parent_succeeds_before_it_hears(app, client, url, sql):
    @app.step
    async def be_asked_to_stop():  # as a cancellation does, but with no hint to the worker
        await sql.execute("UPDATE forkflow.run SET stop_reason = 'CANCELLED' WHERE id = 'parent'")

    @app.workflow
    async def child():
        await forkflow.sleep(3600)

    @app.workflow
    async def parent():
        await be_asked_to_stop()
        await forkflow.spawn(child())

    async with Worker(app, url):
        await ended(await client.start(parent(), id="parent"))

        async def all_have_ended():
            return await client.count(LIVE) == 0

        await until(all_have_ended)


async def test_a_workflow_can_cancel_its_children(app, client, url):
    @app.workflow
    async def child():
        await forkflow.sleep(3600)

    @app.workflow
    async def parent():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(child(), 0.05)
        handle = await forkflow.spawn(child())
        await handle.cancel()
        with pytest.raises(forkflow.WorkflowCancelled):
            await handle.result()
        await forkflow.spawn(child().options(id="outlives"))

    async with Worker(app, url):
        await (await client.start(parent())).result()
        await until_status(client, "outlives", "WAITING")
    assert await client.count(Filter(status="CANCELLED")) == 2


@pytest.mark.parametrize("route", ["success", "error", "cancel", "timeout"])
async def test_a_child_that_ends_as_its_parent_is_unloaded_always_wakes_it(app, client, url, monkeypatch, route):
    monkeypatch.setattr("forkflow.replay.waits._LINGER_SECONDS", 0.01)

    @app.step
    async def work(seconds):
        await asyncio.sleep(seconds)
        if route == "cancel":
            await client.cancel(forkflow.current().workflow_id)
        if route == "error":
            raise ValueError("no")
        if route != "success":
            await forever()

    @app.workflow
    async def child(seconds):
        await work(seconds)

    @app.workflow
    async def parent(seconds):
        (outcome,) = await asyncio.gather(
            child(seconds).options(timeout=seconds + 0.001 if route == "timeout" else None), return_exceptions=True
        )
        return type(outcome).__name__

    expected = {
        "success": "NoneType",
        "error": "ValueError",
        "cancel": "WorkflowCancelled",
        "timeout": "WorkflowTimeout",
    }
    async with Worker(app, url), Worker(app, url):
        for wave in range(4):
            handles = await client.start_many(parent((n * 4 + wave) / 2000) for n in range(15))
            assert {await handle.result(timeout=20) for handle in handles} == {expected[route]}


async def test_a_wide_fan_out_does_not_replay_once_for_each_child(app, client, url):
    loads = []

    @app.workflow
    async def child(number):
        return number

    @app.workflow
    async def parent():
        loads.append(1)
        return sum(await asyncio.gather(*map(child, range(1500))))

    async with Worker(app, url, concurrency=10):
        assert await (await client.start(parent())).result() == sum(range(1500))
    assert len(loads) < 10


async def test_a_child_id_that_exists_is_joined_or_refused(app, client, url, monkeypatch):
    monkeypatch.setattr("forkflow.replay.waits._JOINED_POLL_SECONDS", 0.05)

    @app.workflow
    async def shared(name):
        return await forkflow.receive("go")

    @app.workflow
    async def parent(name):
        return await shared(name).options(id="shared")

    async with Worker(app, url):
        await client.start(shared("a"), id="shared")
        joining = await client.start(parent("a"))
        with pytest.raises(forkflow.IdConflict):
            await (await client.start(parent("b"))).result()
        await until_status(client, joining.id, "WAITING")
        await client.send("shared", "go", 5)
        assert await joining.result() == 5


async def test_a_parent_cancels_only_its_own_children_and_its_fork_revives_no_other(app, client, url):
    broken = True

    @app.workflow
    async def child():
        await forkflow.receive("never")

    @app.workflow
    async def parent():
        await forkflow.spawn(child().options(id="stopped by hand"))
        await forkflow.spawn(child().options(id="running"))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(child().options(id="stranger"), 0.1)
        if broken:
            raise ValueError("unrelated")

    async with Worker(app, url):
        await client.start(child(), id="stranger")
        source = await ended(await client.start(parent()))
        await client.cancel("stopped by hand")
        await (await client.fork(source.id, version="typo")).cancel()
        broken = False
        await (await client.fork(source.id)).result()
    assert [info.id async for info in client.list(Filter(workflow="child", status=LIVE.status))] == [
        "stranger",
        "running",
    ]


async def test_a_child_that_was_spawned_anew_and_cancelled_before_it_started_is_repaired(client, family):
    source = await client.start(family.parent("gather"))
    await source.result()
    await client.queue("default").update(rate=forkflow.Rate(1, per=3600))
    fork = await client.fork(source.id, 0)
    await until_status(client, fork.id, "WAITING")
    await fork.cancel()
    await client.queue("default").update(rate=None)
    await until_status(client, fork.id, "CANCELLED")
    await (await client.fork(fork.id)).result()
    assert family.charges() == [1, 1, 1]
