"""Sleep, the checkpointed clock, patches, and unloading."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

import forkflow
from forkflow_workers import Worker
from tests.support import ended, replay, until, until_status


async def test_a_long_sleep_holds_nothing_and_its_finally_block_runs_no_step(app, client, url, clock):
    events = []

    @app.step
    async def note(text):
        events.append(text)

    @app.workflow
    async def flow():
        before = await forkflow.now()
        try:
            await forkflow.sleep(timedelta(days=30))
        finally:
            await note("finally")
        return await forkflow.now() - before, await forkflow.uuid()

    async with Worker(app, url, concurrency=1):
        handles = await client.start_many(flow() for _ in range(5))
        for handle in handles:
            await until_status(client, handle.id, "WAITING")
        assert not [task for task in asyncio.all_tasks() if "_run_body" in repr(task)]
        assert [(step.name, step.status) for step in await handles[0].steps()] == [
            ("now", "SUCCESS"),
            ("sleep", "WAITING"),
        ]
        await clock.skip(days=29)
        probe = await client.start(flow())
        await until_status(client, probe.id, "WAITING")
        assert events == []
        await clock.skip(days=1)
        results = [await handle.result() for handle in handles]
    assert events == ["finally"] * 5
    assert all(timedelta(days=30) <= slept < timedelta(days=30, minutes=1) for slept, _ in results)
    assert len({id for _, id in results}) == 5


async def test_now_and_uuid_are_the_same_on_replay_and_in_a_fork(app, client, url, sql):
    @app.step
    async def last():
        pass

    @app.workflow
    async def flow():
        seen = await forkflow.now(), await forkflow.uuid()
        await forkflow.sleep(0.01)
        await forkflow.sleep_until(datetime(2000, 1, 1, tzinfo=UTC))
        await last()
        return seen

    async with Worker(app, url):
        handle = await client.start(flow())
        first = await handle.result()
        assert await (await client.fork(handle.id, "last")).result() == first
    assert (await replay(client, sql, app, url, handle.id)).result == first


@pytest.mark.parametrize("beside", ["a step", "an asyncio timer"])
async def test_a_workflow_is_unloaded_only_when_every_branch_waits(app, client, url, clock, beside):
    gate, loads = asyncio.Event(), []

    @app.step
    async def work():
        await gate.wait()

    @app.workflow
    async def flow():
        loads.append(1)
        other = work() if beside == "a step" else asyncio.sleep(0.3)
        await asyncio.gather(forkflow.sleep(3600), forkflow.sleep(7200), other)

    async with Worker(app, url):
        handle = await client.start(flow())
        await until(handle.steps)
        assert (await handle.get()).status == "RUNNING"
        gate.set()
        await until_status(client, handle.id, "WAITING")
        info = await handle.get()
        assert timedelta(minutes=59) < info.wake_at - info.started_at < timedelta(minutes=61)
        await clock.skip(hours=2)
        await handle.result()
    assert len(loads) == 2


async def test_a_long_back_off_is_a_wait_too(app, client, url, clock):
    attempts = []

    @app.step(retry=forkflow.Retry(attempts=3, delay=3600, max_delay=86400))
    async def flaky():
        attempts.append(forkflow.current().attempt)
        raise ValueError("down")

    @app.workflow
    async def flow():
        await flaky()

    async with Worker(app, url):
        handle = await client.start(flow())
        for count in (1, 2):
            await until(lambda n=count: len(attempts) == n)
            await until_status(client, handle.id, "WAITING")
            await clock.skip(hours=count)
        assert (await ended(handle)).status == "ERROR"
    assert attempts == [1, 2, 3]


async def test_a_workers_wrong_clock_changes_no_sleep(app, client, url, clock):
    @app.workflow
    async def flow():
        await forkflow.sleep(0.05)
        await forkflow.sleep(60)

    await clock.skip(minutes=-5)
    async with Worker(app, url):
        handle = await client.start(flow())
        await until_status(client, handle.id, "WAITING")
    info = await handle.get()
    assert 60.05 <= (info.wake_at - info.started_at).total_seconds() < 70


async def test_a_timeout_ends_a_sleeping_workflow_and_its_fork_gets_a_new_deadline(app, client, url, clock):
    @app.workflow(timeout=timedelta(hours=2))
    async def flow():
        await forkflow.sleep(timedelta(hours=3))
        return "woke"

    async with Worker(app, url):
        handle = await client.start(flow())
        await until_status(client, handle.id, "WAITING")
        await clock.skip(hours=2)
        assert (await ended(handle)).error.type == "WorkflowTimeout"
        fork = await client.fork(handle.id)
        await until_status(client, fork.id, "WAITING")
        await clock.skip(hours=1)
        assert await fork.result() == "woke"


async def test_a_sleeping_workflow_whose_version_is_gone_is_reported_and_one_call_moves_it(client, url, clock):
    def build(version, days):
        app = forkflow.App(version=version)

        @app.workflow
        async def trial():
            await forkflow.sleep(timedelta(days=days))
            return version

        return app

    async with Worker(build("v1", 30), url):
        handle = await client.start(forkflow.Call("trial"))
        await until_status(client, handle.id, "WAITING")
    wake_at = (await handle.get()).wake_at
    async with Worker(build("v2", 1), url):
        assert await client.stranded() == [forkflow.Stranded("trial", "v1", "default", 1)]
        await (await client.fork_many(forkflow.Filter(status="WAITING", version="v1"), cancel=True)).enqueued()
        fork = await handle.latest()
        await until_status(client, fork.id, "WAITING")
        assert (await fork.get()).wake_at == wake_at
        await clock.skip(days=30)
        assert await fork.result() == "v2"


async def test_patched_is_false_only_for_workflows_that_had_passed_it(app, client, url, sql):
    is_deployed = False

    @app.step
    async def work(text):
        return text

    @app.workflow
    async def flow():
        await forkflow.receive("first")
        done = await work("new" if is_deployed and await forkflow.patched("p") else "old")
        await forkflow.receive("second")
        return done, await forkflow.patched("p")

    async with Worker(app, url):
        past, before = await client.start_many([flow(), flow()])
        await past.send("first")
        await until(lambda: sql.fetchval("SELECT count(*) = 4 FROM forkflow.steps"))
    is_deployed = True
    async with Worker(app, url):
        for handle, topic in [(before, "first"), (before, "second"), (past, "second")]:
            await handle.send(topic)
        assert (await past.result(), await before.result()) == (("old", False), ("new", True))
        assert await (await client.fork(past.id, 0)).result() == ("new", True)
    assert (await replay(client, sql, app, url, past.id)).result == ("old", False)
    assert (await replay(client, sql, app, url, before.id)).result == ("new", True)


async def test_patched_is_true_in_a_fork_for_the_branch_that_runs_again(app, client, url):
    is_deployed = False

    @app.step
    async def old(name):
        if name == "broken":
            raise ValueError("bug")
        await until(lambda: client.handle(forkflow.current().workflow_id).steps())
        return "old"

    @app.step
    async def new(name):
        return "new"

    async def branch(name):
        return await (new(name) if is_deployed and await forkflow.patched("fix") else old(name))

    @app.workflow
    async def flow():
        return await asyncio.gather(branch("broken"), branch("fine"))

    async with Worker(app, url):
        source = await ended(await client.start(flow()))
        is_deployed = True
        assert await (await client.fork(source.id)).result() == ["new", "old"]
