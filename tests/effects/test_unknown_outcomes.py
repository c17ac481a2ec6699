"""An attempt that may have charged is never repeated until `verify` or an operator says that it didn't."""

import asyncio
import signal
import sys
from contextlib import suppress

import pytest

import forkflow
from forkflow import Filter, NotApplied, Retry
from tests.effects.shop import Declined, result_of, shop_fixture, stop_of  # noqa: F401
from tests.support import ended, until

THRICE = Retry(3, delay=0)


def verify_with(shop, *errors):
    """Raises the errors in turn, and then answers from the provider's list. Returns the keys that it is asked for."""
    errors, asked = list(errors), []

    @shop.charge.verify(delay=0)
    async def find(customer, cents=100):
        asked.append(forkflow.current().idempotency_key)
        if errors:
            raise errors.pop(0)
        if customer not in shop.charges:
            raise NotApplied
        return "found"

    return asked


@pytest.mark.parametrize("error", [TimeoutError, ConnectionResetError, KeyError, TypeError, AttributeError])
async def test_neither_a_retry_nor_a_fork_repeats_it(shop, error):
    shop.after["ann"] = [error]
    async with shop.failed(shop.charging("ann"), retry=THRICE) as info:
        assert (stop_of(info), await shop.states()) == ("OutcomeUnknown", ["UNKNOWN"])
        for cut in (None, 0, "charge"):
            assert (refusal := await shop.refusal(cut)).reason == "outcome_unknown"
        assert result_of(await shop.follow(refusal, "results", "by hand")) == ["by hand"]
    assert (shop.charges, await shop.states()) == (["ann"], ["DONE"])


async def test_rerun_keeps_the_key_and_repeats_no_other_call(shop):
    shop.before["bob"] = [TimeoutError]
    async with shop.failed(shop.charging("ann", "bob")) as info:
        assert result_of(await shop.follow(info.error, "rerun")) == ["ann-1", "bob-2"]
    assert shop.charges == ["ann", "bob"] and shop.keys[1] == shop.keys[2]


@pytest.mark.parametrize("options", [{}, {"once_per": "customer"}], ids=["once", "once_per"])
async def test_a_fix_that_changes_an_argument_never_gets_a_new_key_unasked(shop, options):
    shop.before["ann"] = [TimeoutError]
    info = await shop.fail(shop.charging("ann"), **options)
    async with shop.deploy(shop.charging("ann", cents=30), **options):
        info = await shop.follow(info.error, "rerun")
        if not options:  # the call that is now in that place might be for someone else
            assert (info.error.type, len(shop.keys)) == ("ReplayMismatch", 1)
            info = await shop.follow(info.error, "allow_new")
    assert (result_of(info), shop.keys[0] == shop.keys[1]) == (["ann-1"], bool(options))


@pytest.mark.parametrize("error", [NotApplied, Declined, ConnectionError, ConnectionRefusedError, KeyError])
async def test_a_proven_failure_is_retried_and_forked_under_one_key(shop, error):
    shop.before["ann"] = [error] * 3
    async with shop.failed(shop.charging("ann"), retry=THRICE, not_applied=LookupError):
        assert await shop.states() == ["FAILED"]
        assert result_of(await shop.fork()) == ["ann-1"]
    assert shop.keys == shop.keys[:1] * 4


@pytest.mark.parametrize("where", ["charge", "pay"])
async def test_no_workflow_or_parent_can_catch_it(shop, where):
    async def order():
        with suppress(Exception):
            return await getattr(shop, where)("ann")
        return await getattr(shop, where)("ann")

    shop.after["ann"] = [TimeoutError]
    assert (stop_of(await shop.fail(order)), shop.charges) == ("OutcomeUnknown", ["ann"])


@pytest.mark.parametrize("remedy", ["rerun", "results"])
async def test_settling_one_child_leaves_its_siblings_alone(shop, remedy):
    async def order():
        return [await shop.pay(customer) for customer in ("ann", "bob", "cat")]

    (shop.before if remedy == "rerun" else shop.after)["cat"] = [TimeoutError]
    async with shop.failed(order) as info:
        await shop.follow(info.error, remedy, "cat-3")
        latest = await ended(await shop.client.handle("order").latest())
        assert result_of(latest if latest.status == "SUCCESS" else await shop.fork()) == ["ann-1", "bob-2", "cat-3"]
    assert shop.charges == ["ann", "bob", "cat"]


@pytest.mark.parametrize("where", ["charge", "pay"])
@pytest.mark.parametrize("bob_paid", [False, True])
async def test_rerun_for_one_doubt_is_refused_where_it_would_reach_another(shop, where, bob_paid):
    async def order():
        return await asyncio.gather(shop.charge("ann"), getattr(shop, where)("bob"))

    async def in_doubt():
        return await shop.states() == ["UNKNOWN"] * 2

    shop.before["ann"] = ["hang"]
    (shop.after if bob_paid else shop.before)["bob"] = ["hang"]
    async with shop.deploy(order):
        await shop.client.start(shop.order(), id="order")
        await until(lambda: len(shop.keys) == 2)
        await shop.client.cancel("order", force=True)
        await until(in_doubt)
        refusal = await shop.refusal(0, rerun="charge")
        assert (refusal.reason, "2 calls of 'charge' are in doubt" in refusal.problem) == ("outcome_unknown", True)
        if bob_paid:
            (call,) = [each for each in await shop.client.effects("order") if each.arguments["customer"] == "bob"]
            steps = await shop.client.steps(call.workflow_id)
            supplied = {"results": {max(steps, key=lambda step: step.occurrence).position: "bob-1"}}
            assert any(
                each.options.get("results", {}).keys() == supplied["results"].keys() for each in refusal.remedies
            )
            if where == "pay":
                await shop.fork(id=call.workflow_id, **supplied)
            info = await shop.fork(0, rerun="charge", **supplied if where == "charge" else {})
        else:
            info = await shop.follow(refusal, "rerun_doubts")
    result_of(info)
    assert sorted(shop.charges) == ["ann", "bob"]


async def test_a_replaced_child_verifies_its_doubt_and_claims_the_effect(shop):
    async def order():
        return [await shop.pay("ann"), await shop.charge("bob")]

    shop.after["ann"] = [TimeoutError]
    shop.write(order)
    verify_with(shop, ConnectionError)
    async with shop.failed():
        assert result_of(await shop.fork(0)) == ["found", "bob-2"]


async def test_a_child_goes_on_when_a_sibling_has_taken_over_its_doubt(shop):
    async def order():
        if shop.is_broken:
            return await shop.pay("ann")
        return await (shop.pay if shop.charges else shop.charge)("ann")

    shop.before["ann"] = [TimeoutError]
    async with shop.failed(order, once_per="customer"):
        assert result_of(await shop.fork(0, rerun="charge")) == "ann-1"
        assert result_of(await shop.fork(0)) == "ann-1"
    assert shop.charges == ["ann"]


async def test_a_retry_after_wait_for_does_not_charge_again(shop):
    async def order():
        with suppress(TimeoutError):
            return await asyncio.wait_for(shop.charge("ann"), 0.5)
        return await shop.charge("ann")

    shop.after["ann"] = ["hang"]
    async with shop.deploy(order, timeout=1):
        assert stop_of(await shop.run()) == "OutcomeUnknown"
    assert shop.charges == ["ann"]


async def test_a_once_step_is_refused_inside_a_step_that_may_run_again(shop):
    async def order():
        await checkout()

    @shop.write(order).step(retry=THRICE)
    async def checkout():
        await shop.charge("ann")
        raise ConnectionError

    assert (stop_of(await shop.fail()), shop.charges) == ("DefinitionError", [])


async def test_a_cancelled_attempt_stays_a_failure_that_is_never_purged(shop, client):
    shop.after["ann"] = ["hang"]
    async with shop.deploy(shop.charging("ann"), timeout=1):
        handle = await client.start(shop.order(), id="order")
        await until(lambda: shop.charges)
        await handle.cancel()
        await ended(handle)
    assert [group.sample_ids for group in await client.failures()] == [["order"]]
    assert await client.purge(Filter()) == 0
    assert await shop.states() == ["UNKNOWN"]


@pytest.mark.parametrize("once", [False, True])
async def test_a_step_that_swallows_its_timeout_has_not_succeeded(shop, once):
    async def order():
        return await stubborn()

    @shop.write(order).step(timeout=0.05, once=once)
    async def stubborn():
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        return "late"

    assert stop_of(await shop.fail()) == ("OutcomeUnknown" if once else "StepTimeout")


@pytest.mark.parametrize(("when", "receipt", "attempts"), [("after", "found", 1), ("before", "ann-1", 2)])
async def test_verify_settles_it_under_the_same_key(shop, when, receipt, attempts):
    shop.write(shop.charging("ann"))
    asked, shop.is_broken = verify_with(shop), False
    getattr(shop, when)["ann"] = [TimeoutError]
    async with shop.worker():
        assert result_of(await shop.run()) == [receipt]
    assert (shop.charges, shop.keys, await shop.states()) == (["ann"], asked * attempts, ["DONE"])


async def test_a_verify_that_fails_leaves_it_unknown_and_a_fork_asks_again(shop):
    shop.write(shop.charging("ann"), retry=THRICE)
    verify_with(shop, ConnectionRefusedError)
    shop.after["ann"] = [TimeoutError]
    async with shop.failed() as info:
        assert (stop_of(info), await shop.states()) == ("OutcomeUnknown", ["UNKNOWN"])
        assert (await shop.client.plan_fork("order")).effects["charge"].verified == 1
        assert result_of(await shop.fork()) == ["found"]
    assert shop.charges == ["ann"]


@pytest.mark.parametrize("cut", [None, 0])
@pytest.mark.parametrize(("when", "receipt"), [("after", "found"), ("before", "ann-1")])
async def test_a_fork_uses_a_verify_that_was_added_since(shop, when, receipt, cut):
    getattr(shop, when)["ann"] = [TimeoutError]
    await shop.fail(shop.charging("ann"))
    shop.write(shop.charging("ann"), "v2")
    asked = verify_with(shop)
    async with shop.worker():
        assert result_of(await shop.fork(cut)) == [receipt]
    assert shop.charges == ["ann"] and set(shop.keys) == set(asked)


DYING_WORKER = """
import asyncio, os, signal, sys
import forkflow
from forkflow_workers import Worker

app = forkflow.App(version="v1")

@app.step(once=True)
async def charge(customer, cents=100):
    print(forkflow.current().idempotency_key, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)

@app.workflow
async def order():
    await charge("ann", 100)

async def main():
    async with Worker(app, sys.argv[1], lease=2):
        await asyncio.Event().wait()

asyncio.run(main())
"""


@pytest.mark.parametrize(("charged", "receipt"), [(["ann"], "found"), ([], "ann-1")])
async def test_verify_is_asked_after_a_worker_was_killed(shop, client, url, processes, clock, charged, receipt):
    shop.write(shop.charging("ann"))
    asked, shop.charges, shop.is_broken = verify_with(shop), list(charged), False
    handle = await client.start(shop.order())
    process = await processes.start(sys.executable, "-c", DYING_WORKER, url)
    assert await process.wait() == -signal.SIGKILL, process.output()
    await clock.skip(minutes=1)
    async with shop.worker():
        assert result_of(await ended(handle)) == [receipt]
    assert shop.charges == ["ann"] and {*asked, *shop.keys} == {process.output().split()[-1]}
