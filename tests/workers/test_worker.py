"""The worker: claims, leases, takeover and shutdown, with real processes where one has to die."""

import asyncio
import gc
import signal
import time
import weakref
from collections import Counter

import pytest

import forkflow
from forkflow import Call, Filter
from forkflow.store.borrowed import Borrowed
from forkflow.store.connection import Connection
from forkflow.store.queries.claim import Abilities
from forkflow_workers import Worker
from forkflow_workers.processes.garbage import collect_every_second
from tests.billing import Billing
from tests.support import ended, forever, stall, until, until_status, until_steps, until_waiting_for_lock

SHORT_LEASE = ("--lease", "1")


async def test_workers_share_a_backlog_and_run_each_step_once(client, url):
    billing = Billing()
    handles = await client.start_many(billing.bill(f"c{n}") for n in range(600))
    async with Worker(billing.app, url, concurrency=40), Worker(billing.app, url, concurrency=40):
        await asyncio.gather(*(handle.result() for handle in handles))
    assert set(billing.runs.values()) == {600}


async def test_a_worker_claims_only_what_it_knows_and_has_room_for(app, client, url):
    app.workflow(name="known")(forever)
    await client.start_many(Call("known").options(queue="mine", id=f"mine{n}") for n in range(5))
    await client.start(Call("known"), queue="theirs", priority=9)
    await client.start(Call("known"), queue="mine", version="v2", priority=9)
    await client.start(Call("unknown"), queue="mine", priority=9)
    async with Worker(app, url, queues="mine", concurrency=3, grace=0):
        await until(lambda: client.count(Filter(status="RUNNING")))
        running = [(info.id, info.version) async for info in client.list(Filter(status="RUNNING"))]
        assert running == [("mine0", "v1"), ("mine1", "v1"), ("mine2", "v1")]
        assert len(await client.stranded()) == 3
    assert await client.count(Filter(status="PENDING", version="v1")) == 3


async def test_a_lone_workflow_in_one_queue_is_not_stuck_behind_another_queue(app, client, url):
    order = []

    @app.workflow
    async def flow(name):
        order.append(name)

    await client.start_many(flow("crowd").options(queue="a") for _ in range(2000))
    lone = await client.start(flow("lone"), queue="b")
    async with Worker(app, url, concurrency=2):
        await lone.result()
    assert order.index("lone") < 2


async def test_an_exception_in_the_body_comes_out_as_itself(url):
    with pytest.raises(KeyError):
        async with Worker(Billing().app, url):
            raise KeyError("mine")


async def test_undecodable_input_and_a_row_that_the_database_refuses_fail_only_their_workflows(client, url, sql):
    billing = Billing()
    handles = await client.start_many(billing.bill(f"c{n}").options(id=f"c{n}") for n in range(10))
    await sql.execute("""
        UPDATE forkflow.run SET input = '{"customer": ' WHERE id = 'c2';
        ALTER TABLE forkflow.checkpoint ADD CHECK (value NOT LIKE '%"c5"%');
        ALTER TABLE forkflow.run ADD CHECK (result NOT LIKE '%c7 paid%');
    """)
    async with Worker(billing.app, url):
        infos = await asyncio.gather(*map(ended, handles))
    assert {info.id: info.error.type for info in infos if info.status != "SUCCESS"} == {
        "c2": "UnloadableValue",
        "c5": "DatabaseError",
        "c7": "DatabaseError",
    }


async def test_a_step_that_blocks_the_loop_for_two_leases_runs_once(app, client, url, processes):
    runs = []

    @app.step
    async def hog():
        runs.append(1)
        time.sleep(6.5)

    @app.workflow
    async def flow():
        await hog()

    reaper = await processes.worker(url, *SHORT_LEASE)
    async with Worker(app, url, lease=3):  # a loaded machine may hold a renewal up for a second or more
        await (await client.start(flow())).result()
    assert runs == [1]
    assert "Took back" not in reaper.output()


async def test_another_worker_takes_over_from_a_killed_one(client, url, processes):
    first = await processes.worker(url, *SHORT_LEASE)
    handle = await client.start(Call("gated", name="a"))
    await until(lambda: "a at gate" in processes.effects())
    second = await processes.worker(url, *SHORT_LEASE)
    first.kill()
    await first.wait()
    processes.open_gate()
    assert await handle.result() == [first.pid, second.pid, second.pid]
    assert processes.effects() == ["a before", "a at gate", "a at gate", "a after"]


async def test_a_thawed_worker_has_its_writes_refused_and_starts_no_step(client, url, processes):
    frozen = await processes.worker(url, *SHORT_LEASE)
    handle = await client.start(Call("gated", name="a"))
    await until(lambda: "a at gate" in processes.effects())
    frozen.send_signal(signal.SIGSTOP)
    other = await processes.worker(url, *SHORT_LEASE)
    processes.open_gate()
    assert await handle.result() == [frozen.pid, other.pid, other.pid]
    steps = await handle.steps()
    other.terminate()
    await other.wait()

    frozen.send_signal(signal.SIGCONT)
    assert await (await client.start(Call("quick", name="b"))).result() == frozen.pid
    assert await handle.steps() == steps
    assert processes.effects() == ["a before", "a at gate", "a at gate", "a after", "b"]


async def test_a_write_with_a_stale_token_is_refused(app, client, url, sql, monkeypatch):
    monkeypatch.setattr("forkflow_workers.services.scheduler.POLL_SECONDS", 60)  # only the fence can notice
    seen, unwound = [], asyncio.Event()

    @app.step
    async def taken_over_meanwhile():
        await sql.execute("UPDATE forkflow.run SET token = -1")

    @app.workflow
    async def flow():
        try:
            seen.append(await taken_over_meanwhile())
        finally:
            unwound.set()

    handle = await client.start(flow())
    async with Worker(app, url):
        await unwound.wait()
    assert (seen, await handle.steps()) == ([], [])


async def test_a_once_step_cut_off_by_a_crash_is_not_run_again(client, url, processes):
    first = await processes.worker(url, *SHORT_LEASE)
    handle = await client.start(Call("charging"))
    await until(processes.effects)
    first.kill()
    await processes.worker(url, *SHORT_LEASE)
    with pytest.raises(forkflow.OutcomeUnknown, match="'charge'"):
        await handle.result()
    assert [step.status for step in await handle.steps()] == ["UNKNOWN"]
    assert await (await client.fork(handle.id, results={"charge": "it did"})).result() == "it did"
    assert processes.effects() == ["charge"]


async def test_attempts_and_back_off_survive_crashes(client, url, sql, processes):
    handle = await client.start(Call("retrying"))
    for attempts in (1, 2):
        worker = await processes.worker(url, "--lease", "0.4")
        await until(lambda n=attempts: sql.fetchval("SELECT attempts = $1 FROM forkflow.steps", n))
        worker.kill()
    await processes.worker(url, "--lease", "0.4")
    assert (await ended(handle)).error.message == "still down"
    assert processes.effects() == ["attempt 1", "attempt 2", "attempt 3"]
    times = [row[0] for row in await sql.fetch("SELECT finished_at FROM forkflow.checkpoint ORDER BY seq")]
    assert min((times[1] - times[0]).total_seconds(), (times[2] - times[1]).total_seconds()) >= 0.99


async def test_sigterm_saves_a_short_step_and_releases_an_endless_one(client, url, sql, processes):
    worker = await processes.worker(url, "--lease", "0.6", "--grace", "2")
    short, endless = await client.start_many([Call("gated", name="a"), Call("endless")])
    await until(lambda: {"a at gate", "blocked"} <= set(processes.effects()))
    worker.terminate()
    await until(lambda: "Worker stopping" in worker.output())
    expiry = await sql.fetchval("SELECT expires_at FROM forkflow.worker")
    processes.open_gate()
    await until_status(client, short.id, "PENDING")
    await until(lambda: sql.fetchval("SELECT expires_at > $1::timestamptz + '0.6 s' FROM forkflow.worker", expiry))
    assert await worker.wait() == 0
    assert [step.name for step in await short.steps()] == ["mark", "wait_at_gate"]
    assert ((await endless.get()).status, await endless.steps()) == ("PENDING", [])
    assert "a after" not in processes.effects()
    assert await sql.fetchval("SELECT count(*) FROM forkflow.worker") == 0


async def test_a_workflow_that_kills_its_workers_fails_and_its_bystanders_finish(client, url, processes):
    bystanders = await client.start_many(Call("gated", name=name) for name in "abc")
    poison = await client.start(Call("poison"))
    await processes.worker(url, "--processes", "1", "--lease", "0.4")
    with pytest.raises(forkflow.WorkflowCrashed):
        await poison.result()
    processes.open_gate()
    await asyncio.gather(*(handle.result() for handle in bystanders))
    effects = Counter(processes.effects())
    assert (effects["poison begins"], effects["a after"]) == (1, 1)
    assert effects["exit"] <= 6


async def test_stopping_a_worker_hands_its_workflows_to_the_next(client, url):
    billing = Billing()
    billing.broken["generate_invoice"] = "hang"
    async with Worker(billing.app, url, grace=0):
        handle = await client.start(billing.bill("c1"))
        await until_steps(client, handle.id, 1)
    billing.broken.clear()
    async with Worker(billing.app, url, lease=3600):
        assert await handle.result() == "c1 paid 20"
    assert billing.runs["look_up_usage"] == 1


async def test_after_an_outage_no_worker_is_expired_until_it_has_had_time_to_renew(sql):
    store = Borrowed(lambda text, arguments: sql.fetch(text, *arguments), "forkflow")
    abilities = {"abilities": Abilities("v1", [], [], None), "process": "", "lease": 60, "schema_version": 99}

    async def register():
        return (await store.fetch("register_worker", **abilities))[0]["key"]

    async def survivors_of(judge):
        await store.fetch("expire_workers", worker=judge, lease=60)
        return await sql.fetchval("SELECT count(*) FROM forkflow.worker")

    first, _ = await register(), await register()
    await sql.execute("UPDATE forkflow.worker SET expires_at = now() - interval '1 s', steady_since = '2000-01-01'")
    assert await survivors_of(first) == 2
    await store.fetch("renew_lease", worker=first, lease=60, problems=[])
    assert await survivors_of(first) == 2
    assert await survivors_of(await register()) == 3
    await sql.execute("UPDATE forkflow.worker SET steady_since = steady_since - interval '31 s'")
    assert await survivors_of(first) == 2


async def test_a_worker_that_loses_its_lease_in_the_middle_of_a_turn_claims_nothing(client, url, sql, monkeypatch):
    """Nobody would ever take back a claim that has no worker."""
    billing, fetch, claimants, handles = Billing(), Connection.fetch, [], []

    async def lose_the_lease_before_claiming(connection, name, /, *args, **parameters):
        if name == "suspect_queues" and not handles:
            handles.append(await client.start(billing.bill("c1")))
            await stall(sql, "INSERT", "worker")
            await sql.execute("DELETE FROM forkflow.worker")
            await until_waiting_for_lock(sql)
        elif name == "claim":
            claimants.append(parameters["worker"])
        elif name == "gated_queues":  # the turn is over
            await sql.execute("SELECT pg_advisory_unlock_all()")
        return await fetch(connection, name, *args, **parameters)

    monkeypatch.setattr(Connection, "fetch", lose_the_lease_before_claiming)
    async with Worker(billing.app, url, lease=1):
        await until(lambda: claimants)
        await handles[0].result()
    assert None not in claimants


async def test_a_cycle_is_collected_however_few_objects_follow_it():
    class Buffer(list):
        pass

    collect_every_second()
    gc.disable()
    try:
        buffer = Buffer()
        buffer.append(buffer)
        is_alive = weakref.ref(buffer)
        del buffer
        await until(lambda: is_alive() is None, 10)
    finally:
        gc.enable()


async def test_a_step_that_outlasts_its_cancellation_does_not_stop_the_worker(app, client, url):
    has_begun, may_end, has_ended = asyncio.Event(), asyncio.Event(), asyncio.Event()

    @app.step
    async def slow_to_stop():
        try:
            has_begun.set()
            await asyncio.Event().wait()
        finally:
            await may_end.wait()

    @app.workflow
    async def flow(is_slow):
        try:
            return await slow_to_stop() if is_slow else "quick"
        finally:
            has_ended.set()

    async with Worker(app, url, concurrency=1):
        slow = await client.start(flow(True))
        await has_begun.wait()
        await client.cancel(slow.id, force=True)
        assert await (await client.start(flow(False))).result() == "quick"  # so the worker has given up on the step
        has_ended.clear()
        may_end.set()
        await has_ended.wait()
        assert await (await client.start(flow(False))).result(timeout=20) == "quick"
