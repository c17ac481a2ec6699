"""Plain `def` steps: waiting for a thread, and threads that outlive their attempts."""

import asyncio
import threading
import time
from collections import Counter

import pytest

import forkflow
from forkflow import Filter
from forkflow.replay.threads import Threads
from forkflow_workers import Worker
from forkflow_workers.services.permits import Permits
from tests.support import ended, until, until_status


@pytest.fixture
def gate():
    gate = threading.Event()
    yield gate
    gate.set()


async def test_waiting_for_a_thread_is_no_part_of_the_timeout_and_puts_nothing_in_doubt(app, client, url, sql, gate):
    holding = []

    @app.step
    def hold(number):
        holding.append(number)
        gate.wait()

    @app.step(once=True, timeout=60)
    def charge():
        return "charged"

    @app.workflow
    async def wide():
        return await asyncio.gather(hold(0), hold(1), hold(2), charge())

    @app.workflow
    async def narrow():
        return await charge()

    async with Worker(app, url, concurrency=2, grace=0):
        handle = await client.start(wide())
        await until(lambda: len(holding) == 3)
        assert await (await client.start(narrow())).result() == "charged"  # each workflow has a thread of its own
    assert await client.effects(handle.id) == []
    gate.set()
    async with Worker(app, url):
        assert (await handle.result())[3] == "charged"


async def test_hung_threads_starve_no_other_step_and_are_limited(app, client, url, gate, monkeypatch):
    monkeypatch.setattr("forkflow_workers.services.runners.MOST_ABANDONED", 6)

    @app.step(timeout=0.01)
    def hang():
        gate.wait()

    @app.step
    def quick():
        return "done"

    @app.workflow
    async def job(hangs):
        return await (hang() if hangs else quick())

    async with Worker(app, url, concurrency=2):
        await asyncio.gather(*map(ended, await client.start_many(job(True) for _ in range(6))))
        put_off = await client.start(job(True))
        await until_status(client, put_off.id, "WAITING")
        assert await (await client.start(job(False))).result() == "done"
    assert await client.count(Filter(status="ERROR")) == 6


async def test_a_retry_waits_for_its_abandoned_thread_and_holds_no_slot_meanwhile(app, client, url, gate):
    events = []

    @app.step(timeout=0.5, retry=forkflow.Retry(attempts=5, delay=0))
    def slow():
        events.append("begin")
        gate.wait()
        events.append("end")

    @app.workflow
    async def job(is_slow):
        if is_slow:
            await slow()

    async with Worker(app, url, concurrency=1):
        handle = await client.start(job(True))
        await until(lambda: events)
        await (await client.start(job(False))).result()
        assert events == ["begin"]
        gate.set()
        await handle.result()
    assert events[:4] == ["begin", "end", "begin", "end"]


async def test_a_denial_is_not_believed_while_the_attempt_still_runs(app, client, url, gate, monkeypatch):
    monkeypatch.setattr("forkflow.replay.effects._THREAD_PATIENCE_SECONDS", 0.01)
    runs = Counter()

    @app.step(once=True, timeout=0.01)
    def charge():
        runs["charge"] += 1
        gate.wait()

    @charge.verify(delay=0)
    def find():
        raise forkflow.NotApplied

    @app.workflow
    async def job():
        await charge()

    async with Worker(app, url):
        with pytest.raises(forkflow.OutcomeUnknown, match="still runs"):
            await (await client.start(job())).result()
    assert runs["charge"] == 1


@pytest.mark.parametrize("timeout", [0.05, None])
async def test_heartbeat_stops_a_step_that_timed_out_or_was_cancelled(app, client, url, gate, timeout):
    began, stopped = threading.Event(), threading.Event()

    @app.step(timeout=timeout)
    def long():
        began.set()
        try:
            while not gate.wait(0.01):
                forkflow.heartbeat()
        finally:
            stopped.set()

    @app.workflow
    async def job():
        await long()

    forkflow.heartbeat()
    async with Worker(app, url):
        handle = await client.start(job())
        await until(began.is_set)
        if timeout is None:
            await client.cancel(handle.id)
        await until(stopped.is_set)


async def test_jobs_that_block_all_get_threads():
    threads, together = Threads(), threading.Barrier(40)
    for _ in range(2):  # new threads, and then idle ones
        jobs = [threads.start(lambda: together.wait(30)) for _ in range(40)]
        await asyncio.wait([job.ended for job in jobs])
        assert sorted(job.take_result() for job in jobs) == list(range(40))
    threads.close()


async def test_a_job_waits_while_the_system_refuses_a_thread_and_its_time_does_not_run(monkeypatch):
    refusals = []

    def refuse(_):
        refusals.append(time.monotonic())
        raise RuntimeError("can't start new thread")

    threads = Threads()
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        job = threads.start(lambda: 1)
        waiting = asyncio.create_task(job.wait(0.01))
        await until(lambda: len(refusals) > 2)
        assert (waiting.done(), threads.refusal) == (False, "can't start new thread")
    await job.ended
    await waiting
    assert (job.take_result(), threads.refusal) == (1, None)
    threads.close()


@pytest.mark.parametrize("stops", [True, False])
async def test_an_effect_that_is_refused_a_thread_has_not_begun(app, client, url, monkeypatch, stops):
    is_refusing = True

    def start(thread, start=threading.Thread.start):
        if is_refusing and thread.name == "forkflow step":
            raise RuntimeError("can't start new thread")
        start(thread)

    @app.step(once=True)
    def charge():
        return "charged"

    @app.workflow
    async def job():
        return await charge()

    monkeypatch.setattr(threading.Thread, "start", start)
    async with Worker(app, url, grace=0) as worker:
        handle = await client.start(job())
        await until(lambda: "won't start another" in " ".join(worker.problems))
        assert await client.effects(handle.id) == []
        if not stops:
            is_refusing = False
            await handle.result()
            await until(lambda: worker.is_healthy)
    is_refusing = False
    async with Worker(app, url):
        assert await handle.result() == "charged"


async def test_a_def_step_publishes_and_emits_until_it_is_abandoned(app, client, url, gate):
    began, stopped = threading.Event(), threading.Event()

    @app.step
    def convert():
        forkflow.emit("pages", 1)
        asyncio.run(forkflow.emit("pages", 2))
        forkflow.publish("state", "converted")

    @app.step
    def late():
        began.set()
        gate.wait()
        try:
            forkflow.publish("state", "late")
        except asyncio.CancelledError:
            stopped.set()

    @app.workflow
    async def job():
        await convert()
        task = asyncio.ensure_future(late())
        await forkflow.receive("cancel")
        task.cancel()
        await asyncio.wait([task])
        await forkflow.publish("cancelled", True)
        await forkflow.receive("end")

    async with Worker(app, url):
        handle = await client.start(job())
        await until(began.is_set)
        await client.send(handle.id, "cancel")
        await handle.value("cancelled")
        gate.set()
        await until(stopped.is_set)
        await client.send(handle.id, "end")
        await handle.result()
    assert [page async for page in handle.stream("pages")] == [1, 2]
    assert await handle.value("state") == "converted"


async def test_permits_go_round_the_holders_and_skip_one_that_stopped_waiting():
    permits, order = Permits(1, own=0), []

    async def use(holder):
        await permits.wait(holder)
        order.append(holder)
        permits.give_back(holder)

    assert permits.take("wide")
    tasks = [asyncio.create_task(use(holder)) for holder in ["wide", "wide", "wide", "gone", "narrow"]]
    await asyncio.sleep(0)
    tasks[3].cancel()
    permits.give_back("wide")
    await asyncio.wait(tasks)
    assert order == ["wide", "narrow", "wide", "wide"]
    assert [permits.take("a"), permits.take("b")] == [True, False]
