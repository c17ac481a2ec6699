"""Canary, failure rate, pacing, holds, and pausing or cancelling a recovery."""

from itertools import pairwise

import pytest

import forkflow
from forkflow import Call, Filter
from forkflow_workers import Worker
from tests.billing import Billing
from tests.recovery.test_recovery import FAILED, run_customers, small_chunks  # noqa: F401
from tests.replay.test_children import Family, settle
from tests.support import ended, until

UNRECOVERED = Filter(unrecovered=True)


@pytest.fixture
async def billing(client, url):
    billing = Billing(broken=["generate_invoice"])
    await run_customers(client, url, billing, 200)
    return billing


async def test_a_canary_stops_a_fix_that_is_still_broken_and_lets_a_good_one_through(client, url, billing):
    broken = Billing("v2", broken=["charge"])
    async with Worker(broken.app, url):
        first = await client.fork_many(UNRECOVERED, canary=10, reason="first fix", by="on-call")
        progress = await first.finished()
        assert (progress.state, progress.forked, progress.remaining) == ("PAUSED", 10, 190)
        assert "failed again, which is more than 5%" in progress.reason
        progress = await first.cancel()
        await settle(client)
    assert (progress.state, progress.skipped) == ("CANCELLED", {"cancelled": 190})
    assert await client.count(Filter(recovery=first.id, skip_reason="cancelled")) == 190
    assert await client.count(Filter(recovery=first.id)) == await client.count(UNRECOVERED) == 200
    assert broken.runs["charge"] <= 10
    with pytest.raises(forkflow.InvalidArgument, match="was cancelled"):
        await first.resume()

    async with Worker(Billing("v3").app, url):
        second = await client.fork_many(UNRECOVERED, canary=100)
        assert (await second.finished()).succeeded == 200
    starts = sorted([(info.created_at, info.finished_at) async for info in client.list(Filter(forked_in=second.id))])
    assert max(end for _, end in starts[:100]) < starts[100][0]
    newest, oldest = [info async for info in client.recoveries()]
    assert (newest.id, newest.versions, newest.progress.state) == (second.id, {"bill": ["v3"]}, "FINISHED")
    assert (oldest.by, oldest.reason, oldest.options["canary"], oldest.filter) == (
        "on-call",
        "first fix",
        10,
        {"unrecovered": True},
    )
    assert oldest.created_at < newest.created_at


async def test_a_canary_counts_forks_and_not_skipped_members(client, url, billing):
    await (await client.fork_many(Filter(ids=[f"c{n}" for n in range(150)]), version="elsewhere")).enqueued()
    billing.broken["charge"] = ValueError
    async with Worker(billing.app, url):
        progress = await (await client.fork_many(FAILED, canary=5, max_failure_rate=0.9)).finished()
    assert (progress.state, progress.failed, progress.skipped, progress.remaining) == (
        "PAUSED",
        5,
        {"already_forked": 150},
        45,
    )


async def test_a_canary_that_does_not_end_in_time_pauses_and_resume_overrides_it(client, url, billing, clock):
    recovery = await client.fork_many(FAILED, canary=3, canary_timeout=3600)
    with pytest.raises(TimeoutError):
        await recovery.finished(timeout=0.3)
    await clock.skip(hours=1)
    progress = await recovery.finished()
    assert (progress.state, progress.forked, progress.reason) == (
        "PAUSED",
        3,
        "The canary didn't end within 3600 seconds.",
    )
    async with Worker(billing.app, url):
        await recovery.resume()
        assert (await recovery.finished()).succeeded == 200


async def test_failures_after_the_canary_pause_it_with_no_caller_waiting(client, url, billing):
    billing.broken = {("charge", f"c{n}"): ValueError for n in range(20, 200)}
    recovery = await client.fork_many(FAILED, canary=10, max_failure_rate=0.2, rate=100)
    async with Worker(billing.app, url):

        async def is_paused():
            return (await recovery.progress()).state == "PAUSED"

        await until(is_paused)
        assert billing.runs["charge"] < 100
        await until(lambda: client.count(Filter(forked_in=recovery.id, status="ERROR")))
        billing.broken.clear()
    async with Worker(billing.app, url):
        await recovery.resume()
        progress = await recovery.finished()
    assert (progress.state, progress.succeeded + progress.failed) == ("FINISHED", 200)


async def test_a_rate_paces_the_forks_and_lets_none_pile_up(client, url, billing, clock):
    recovery = await client.fork_many(FAILED, rate=forkflow.Rate(1, per=60))

    async def forked_after_a_while():
        with pytest.raises(TimeoutError):
            await recovery.enqueued(timeout=next(patience))
        return (await recovery.progress()).forked

    for _ in range(2):
        patience = (0.2 * 2**tries for tries in range(8))
        assert await until(forked_after_a_while) == 1
        await clock.skip(hours=1)
    async with Worker(billing.app, url):
        for count in (2, 3, 4):
            await until(lambda n=count: billing.runs["send_receipt"] == n)
            await clock.skip(seconds=61)
    times = [info.created_at async for info in client.list(Filter(forked_in=recovery.id))]
    assert all((later - earlier).total_seconds() >= 59 for earlier, later in pairwise(times))


async def test_pause_holds_and_cancel_withdraws_the_forks_that_have_not_started(client, url, billing):
    recovery = await client.fork_many(FAILED)
    await recovery.enqueued()
    async with forkflow.connect(url) as elsewhere:
        await elsewhere.recovery(recovery.id).pause("checking")
    async with Worker(billing.app, url):
        await (await client.start(billing.bill("live"))).result()
        progress = await recovery.finished()
        assert (progress.state, progress.reason, progress.live, billing.runs["charge"]) == (
            "PAUSED",
            "checking",
            200,
            1,
        )
        assert (await recovery.cancel()).cancelled == await client.count(UNRECOVERED) == 200

    again = await client.fork_many(UNRECOVERED)
    await again.enqueued()
    await again.pause()
    async with Worker(billing.app, url):
        await again.resume()
        assert (await again.finished()).succeeded == 200
        assert (await again.cancel()).state == "FINISHED"


@pytest.mark.parametrize("canary", [None, 10])
async def test_hold_before_parks_the_forks_so_that_their_invoices_can_be_checked(client, url, billing, canary):
    async with Worker(billing.app, url):
        recovery = await client.fork_many(FAILED, hold_before="charge", canary=canary)
        progress = await recovery.finished()
    assert (progress.state, progress.live, progress.reason) == ("PAUSED", 200, "The forks are held before 'charge'.")
    assert await client.count(Filter(status="WAITING", step_result={"generate_invoice": {}})) == 200
    assert billing.charges == []
    await recovery.release()
    async with Worker(billing.app, url):
        assert (await recovery.finished()).succeeded == 200
    assert billing.runs == {"generate_invoice": 200, "charge": 200, "send_receipt": 200}


@pytest.mark.parametrize("from_step", [None, 0])
@pytest.mark.parametrize("then", ["release", "cancel"])
async def test_a_hold_reaches_into_children(client, url, from_step, then):
    family = Family()
    family.faults = {name: ValueError("declined") for name in "abc"}
    async with Worker(family.app, url):
        await ended(await client.start(family.grandparent()))
        await settle(client)
        family.faults.clear()
        recovery = await client.fork_many(Filter(workflow="grandparent"), from_step, hold_before="charge")
        assert ((await recovery.finished()).state, family.charges()) == ("PAUSED", [0, 0, 0])
        await getattr(recovery, then)()
        await settle(client)
    assert family.charges() == [then == "release"] * 3


async def test_a_recovery_survives_the_death_of_the_worker_that_drives_it(client, url, processes):
    for handle in await client.start_many(Call("quick", name=f"n{n}").options(version="v0") for n in range(300)):
        await handle.cancel()
    recovery = await client.fork_many(Filter(status="CANCELLED"), version="v1", canary=20, rate=300)
    first = await processes.worker(url, "--lease", "0.5")
    await until(lambda: len(processes.effects()) > 40)
    first.kill()
    await processes.worker(url, "--lease", "0.5")
    await until(lambda: len(set(processes.effects())) == 300)
    progress = await recovery.finished()
    assert (progress.forked, progress.succeeded) == (300, 300)


async def test_bad_controls_create_nothing(client):
    for options, complaint in [
        ({"canary": 0}, "canary must be a whole number"),
        ({"max_failure_rate": 5}, "share from 0 to 1"),
        ({"rate": "fast"}, "positive number per second"),
        ({"canary": 5, "canary_timeout": -1}, "canary_timeout"),
        ({"canery": 5}, "Did you mean 'canary'"),
    ]:
        for call in (client.fork_many, client.plan_fork):
            with pytest.raises(forkflow.InvalidArgument, match=complaint):
                await call(FAILED, **options)
    with pytest.raises(forkflow.InvalidArgument, match="replay"):
        await client.plan_fork(FAILED, replay="some")
    assert [info async for info in client.recoveries()] == []


async def test_the_canary_guards_the_release_of_a_hold_too(client, url, billing):
    billing.broken["charge"] = ValueError
    async with Worker(billing.app, url):
        with pytest.raises(forkflow.InvalidArgument, match="Did you mean 'charge'"):
            await client.fork_many(FAILED, hold_before="chrage")
        recovery = await client.fork_many(FAILED, hold_before="charge", canary=5)
        await recovery.finished()
        await recovery.release()
        assert "failed again" in (await recovery.finished()).reason
        await recovery.cancel()
        await settle(client)
    assert (len(billing.charges), await client.count(UNRECOVERED)) == (5, 200)


async def test_an_early_resume_drops_neither_the_hold_nor_the_canary(client, url, billing):
    recovery = await client.fork_many(FAILED, hold_before="charge", canary=5)
    await recovery.pause()
    for _ in range(2):
        await recovery.resume()
    with pytest.raises(TimeoutError):
        await recovery.enqueued(timeout=0.2)
    assert (await recovery.progress()).forked == 5
    async with Worker(billing.app, url):
        assert ((await recovery.finished()).live, billing.charges) == (200, [])
    await recovery.release()
    assert (await recovery.cancel()).live == 0


async def test_a_cancelled_canary_has_not_passed(client, url, billing):
    billing.broken["charge"] = "hang"
    async with Worker(billing.app, url):
        recovery = await client.fork_many(FAILED, canary=3)
        await until(lambda: len(billing.charges) == 3)
        await client.cancel(Filter(forked_in=recovery.id), force=True)
        progress = await recovery.finished()
    assert (progress.state, progress.forked) == ("PAUSED", 3)
    assert progress.reason == "0 of 3 forks failed again and 3 were cancelled, which is more than 5%."


@pytest.mark.parametrize(("options", "skipped"), [({"canary": 1}, {}), ({"from_step": 0}, {"handled": 3})])
async def test_children_that_are_members_too_are_forked_once_and_with_their_overrides(client, url, options, skipped):
    family = Family()
    family.faults = {"b": ValueError("declined")}
    async with Worker(family.app, url):
        await client.start_many(family.parent("gather") for _ in range(3))
        await settle(client)
        family.faults.clear()
        results = {info.id: {"charge": None} async for info in client.list(Filter(workflow="child", status="ERROR"))}
        progress = await (await client.fork_many(Filter(status="ERROR"), results=results, **options)).finished()
    assert (progress.succeeded, progress.skipped) == (6 - sum(skipped.values()), skipped)
    assert family.charges() == [3, 0, 3]
    assert await client.count(Filter(input={"name": "b"})) == 6
