"""Forking in bulk."""

import asyncio
import sys

import pytest

import forkflow
from forkflow import Filter
from forkflow.forks.forking import fork_all
from forkflow_workers import Worker
from tests.billing import Billing
from tests.support import ended, until

FAILED = Filter(workflow="bill", status="ERROR")


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr("forkflow.recovery.creating.CHUNK_SIZE", 70)


async def run_customers(client, url, billing, count):
    async with Worker(billing.app, url):
        handles = await client.start_many(billing.bill(f"c{n}").options(id=f"c{n}") for n in range(count))
        await asyncio.gather(*(handle.result() for handle in handles), return_exceptions=True)
    billing.broken.clear()
    billing.runs.clear()


async def test_a_recovery_forks_each_failure_once_however_often_it_is_asked_for(client, url):
    billing = Billing(broken=["charge"])
    await run_customers(client, url, billing, 1000)

    async def recover():
        async with forkflow.connect(url) as laptop:
            return await (await laptop.fork_many(FAILED, "charge")).finished()

    async with Worker(billing.app, url), Worker(billing.app, url):
        together = await asyncio.gather(recover(), recover(), recover())
        again = await recover()
        await until(lambda: billing.runs["send_receipt"] == 1000)
    assert sum(progress.succeeded for progress in together) == 1000
    assert {progress.forked + progress.skipped.get("already_forked", 0) for progress in together} == {1000}
    assert again == forkflow.Progress("FINISHED", 1000, 0, {"already_forked": 1000}, 0, 0, 0)
    assert billing.runs == {"charge": 1000, "send_receipt": 1000}
    async for info in client.list(Filter(status="SUCCESS")):
        assert info.result.startswith(f"{info.forked_from} paid")


async def test_a_worker_carries_on_a_recovery_whose_caller_was_killed(client, url, sql, processes):
    billing = Billing(broken=["charge"])
    await run_customers(client, url, billing, 300)
    script = f"""if True:
        import asyncio, forkflow, forkflow.recovery.creating
        forkflow.recovery.creating.CHUNK_SIZE = 50
        async def main():
            async with forkflow.connect({url!r}) as client:
                await (await client.fork_many(forkflow.Filter(status="ERROR"))).enqueued()
        asyncio.run(main())
    """
    # An uncommitted successor of one member holds the caller up halfway through a chunk.
    async with sql.transaction():
        await sql.execute("""
            INSERT INTO forkflow.run (id, workflow, queue, version, supersedes)
            SELECT 'blocker', '', '', '', key FROM forkflow.run WHERE id = 'c160'
        """)
        caller = await processes.start(sys.executable, "-c", script)

        async def is_held_up():
            return await client.count(Filter(status="PENDING")) == 250

        await until(is_held_up)
        caller.kill()
        await caller.wait()
        await sql.execute("DELETE FROM forkflow.run WHERE id = 'blocker'")
    id = await sql.fetchval("SELECT max(recovery) FROM forkflow.workflows")
    assert (await client.recovery(id).progress()).state == "FORKING"
    async with Worker(billing.app, url):
        await until(lambda: billing.runs["send_receipt"] == 300)
    assert await client.recovery(id).progress() == forkflow.Progress("FINISHED", 300, 300, {}, 300, 0, 0)


async def test_every_member_is_forked_or_skipped_with_a_reason(client, url):
    billing = Billing(broken=[("charge", "c0"), ("send_receipt", "c1"), ("look_up_usage", "c2"), ("charge", "c5")])
    billing.broken["charge", "c3"] = forkflow.OutcomeUnknown
    await run_customers(client, url, billing, 6)
    earlier = await client.fork("c5")
    recovery = await client.fork_many(Filter(workflow="bill"), "charge")
    await client.start(billing.bill("too late"), version="v0")

    progress = await recovery.enqueued()
    assert (progress.state, progress.selected, progress.forked) == ("RUNNING", 7, 1)
    skipped = {
        reason: [info.id async for info in client.list(Filter(recovery=recovery.id, skip_reason=reason))]
        for reason in progress.skipped
    }
    assert skipped == {
        "step_not_reached": ["c2"],
        "outcome_unknown": ["c3"],
        "effect_kept": ["c1"],
        "not_failed": ["c4", earlier.id],
        "already_forked": ["c5"],
    }
    assert progress.skipped == {reason: len(ids) for reason, ids in skipped.items()}
    assert await client.count(Filter(recovery=recovery.id)) == 7
    assert [info.forked_from async for info in client.list(Filter(forked_in=recovery.id))] == ["c0"]
    assert await recovery.versions() == {"bill": ["v1"]}
    with pytest.raises(TimeoutError, match="still under way"):
        await recovery.finished(timeout=0.05)


async def test_the_cut_is_found_for_each_workflow(app, client, url):
    broken, runs = True, []

    @app.step
    async def prepare(number):
        pass

    @app.step
    async def pay(name, number, fails):
        runs.append((name, number))
        if broken and fails:
            raise ValueError("down")

    @app.workflow
    async def flow(name, preparations, payments, fails_at):
        for number in range(preparations):
            await prepare(number)
        for number in range(payments):
            await pay(name, number, number == fails_at)
        if broken:
            raise KeyError("between steps")

    shapes = [("first", 0, 1, 0), ("late", 3, 1, 0), ("repeats", 1, 3, 1), ("missing", 2, 0, 0), ("between", 1, 2, 9)]
    async with Worker(app, url):
        await asyncio.gather(*map(ended, await client.start_many(flow(*shape) for shape in shapes)))
        broken = False
        runs.clear()
        progress = await (await client.fork_many(Filter(status="ERROR"), "pay")).finished()
    assert (progress.succeeded, progress.skipped) == (4, {"step_not_reached": 1})
    assert sorted(runs) == [("between", 0), ("between", 1), ("first", 0), ("late", 0), ("repeats", 1), ("repeats", 2)]


async def test_results_and_input_go_by_workflow_id(client, url):
    billing = Billing()
    billing.broken["charge"] = forkflow.OutcomeUnknown
    await run_customers(client, url, billing, 4)
    results = {"c0": {"charge": 7}, "c1": {"charge": 8}}
    async with Worker(billing.app, url):
        recovery = await client.fork_many(FAILED, 0, results=results, input={"c1": {"country": "DE"}})
        assert (await recovery.finished()).skipped == {"outcome_unknown": 2}
    forks = [(info.result, info.input.get("country")) async for info in client.list(Filter(forked_in=recovery.id))]
    assert forks == [("c0 paid 7", None), ("c1 paid 8", "DE")]
    assert (await client.fork("c0", 0, results=results["c0"])).id == (await client.get("c0")).forked_to


async def test_the_failed_forks_of_a_recovery_are_left_to_it_until_it_has_finished(client, url):
    billing = Billing(broken=["generate_invoice"])
    await run_customers(client, url, billing, 2)
    billing.broken = {("charge", "c0"): ValueError, ("generate_invoice", "c1"): "hang"}
    unrecovered = Filter(status="ERROR", superseded=False)
    async with Worker(billing.app, url):
        first = await client.fork_many(unrecovered)
        await first.enqueued()
        await until(lambda: client.count(unrecovered))
        assert (await (await client.fork_many(unrecovered)).finished()).skipped == {"in_recovery": 1}
        assert await client.cancel(Filter(forked_in=first.id)) == 1
        progress = await first.finished()
        assert (progress.failed, progress.cancelled) == (1, 1)
        billing.broken.clear()
        assert (await (await client.fork_many(unrecovered)).finished()).succeeded == 1


async def test_live_workflows_move_to_another_version_only_with_cancel(client, url):
    billing = Billing("v2")
    await client.start_many(billing.bill(f"c{n}").options(version="v1") for n in range(100))
    stuck = Filter(status="PENDING", version="v1")
    async with Worker(billing.app, url):
        assert (await (await client.fork_many(stuck)).finished()).skipped == {"live": 100}
        assert (await (await client.fork_many(stuck, cancel=True)).finished()).succeeded == 100
    assert await client.count(Filter(status="CANCELLED", superseded=True)) == 100


async def test_an_empty_recovery_is_finished(client):
    progress = await (await client.fork_many(FAILED)).finished()
    assert progress == forkflow.Progress("FINISHED", 0, 0, {}, 0, 0, 0)


async def test_a_recovery_takes_turns_with_live_traffic(client, url):
    billing = Billing(broken=["charge"])
    await run_customers(client, url, billing, 300)
    await (recovery := await client.fork_many(FAILED)).enqueued()
    live = await client.start(billing.bill("live"))
    async with Worker(billing.app, url, concurrency=4):
        await live.result()
    claimed_at = (await live.get()).started_at
    forks = [info async for info in client.list(Filter(forked_in=recovery.id))]
    assert sum(bool(fork.started_at and fork.started_at < claimed_at) for fork in forks) < 4


async def test_a_live_workflow_does_not_wait_for_a_recoverys_commit(client, url, sql):
    billing = Billing(broken=["charge"])
    await run_customers(client, url, billing, 40)
    recovery = await client.fork_many(FAILED)
    await recovery.enqueued()
    await sql.execute("BEGIN")
    # Until this transaction ends, a fork's first checkpoint waits for the row that has its place.
    await sql.execute(
        """INSERT INTO forkflow.checkpoint
                   (run, seq, began_after, started_at, occurrence, attempt, once, status, task, name)
           SELECT key, (1::bigint << 32) + 1, 0, now(), 0, 0, false, 'NOTE', '', '' FROM forkflow.run WHERE in_bulk"""
    )
    async with Worker(billing.app, url, grace=0):
        await until(lambda: sql.fetchval("SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)"))
        await (await client.start(billing.bill("live"))).result()
        assert (await recovery.progress()).succeeded == 0
        await sql.execute("ROLLBACK")
        assert (await recovery.finished()).succeeded == 40


async def test_a_recovery_that_the_database_refuses_does_not_hold_up_the_others(client, url, monkeypatch):
    billing = Billing(broken=["charge"])
    await run_customers(client, url, billing, 3)
    recoveries = [await client.fork_many(Filter(ids=f"c{n}")) for n in range(3)]

    async def refuse_two(connection, request, *more):
        if request.id != recoveries[1].id:
            raise forkflow.DatabaseError("refused")
        return await fork_all(connection, request, *more)

    monkeypatch.setattr("forkflow.recovery.driving.fork_all", refuse_two)
    async with Worker(billing.app, url):
        await until(lambda: billing.runs["send_receipt"] == 1)


async def test_a_fork_that_is_held_before_a_built_in_step_can_be_upgraded(client, url):
    def version(name):
        app = forkflow.App(version=name)

        @app.workflow
        async def announce() -> None:
            if name == "v1":
                raise RuntimeError
            await forkflow.publish("state", "done")

        return app

    async with Worker(version("v1"), url):
        with pytest.raises(RuntimeError):
            await (await client.start(forkflow.Call("announce"), id="a")).result(timeout=30)
    async with Worker(version("v2"), url):
        recovery = await client.fork_many(Filter(ids="a"), version="v2", hold_before="publish")
        assert (await recovery.finished(30)).is_at_hold
    async with Worker(version("v3"), url):
        upgrade = await client.upgrade("a", "v3")
    assert (upgrade.upgraded, upgrade.problems) == (1, [])
