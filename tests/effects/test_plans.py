"""Plans and recoveries fork what they showed, and the ledger can be read."""

import json
from contextlib import suppress

import pytest

from forkflow import Filter, ForkRefused, InvalidArgument, NotFound
from tests.effects.shop import Declined, result_of, shop_fixture, stop_of  # noqa: F401
from tests.support import ended, until

FAILED = Filter(unrecovered=True)


async def test_a_plan_fixes_its_members_and_forks_them_once(shop, client):
    async with shop.failed(shop.charging("ann")):
        plan = await client.plan_fork(FAILED)
        shop.is_broken = True
        await shop.run("later")
        shop.is_broken = False
        first, second = await plan.apply(), await plan.apply()
        assert (first.id, (await first.finished()).succeeded) == (second.id, 1)
    assert [len(await client.lineage(id)) for id in ("order", "later")] == [2, 1]


@pytest.mark.parametrize("target", ["order", FAILED], ids=["id", "filter"])
async def test_a_plan_fixes_its_version(shop, client, target):
    await shop.fail(shop.charging("ann"))
    async with shop.deploy(shop.charging("ann"), "v2"):
        plan = await client.plan_fork(target)
    async with shop.deploy(shop.charging("ann"), "v3"):
        first, second = await plan.apply(), await plan.apply()
        if target is FAILED:
            await first.enqueued()
    assert first.id == second.id
    assert [each.version for each in await client.lineage("order")] == ["v1", "v2"]


@pytest.mark.parametrize("target", ["order", FAILED], ids=["id", "filter"])
@pytest.mark.parametrize("cut", [None, 0])
async def test_a_plan_that_does_not_fit_is_applied_only_by_name(shop, client, target, cut):
    await shop.fail(shop.charging("ann"))
    async with shop.deploy(shop.charging("ann"), name="collect"):
        plan = await client.plan_fork(target, cut)
        with pytest.raises(ForkRefused) as raised:
            await plan.apply()
        assert raised.value.remedies and len(await client.lineage("order")) == 1
        with pytest.raises(InvalidArgument):
            await plan.apply(rerun="charge")
        made = await plan.apply(ignore_problems=True)
        await (made.finished() if target is FAILED else ended(made))
    assert (stop_of((await client.lineage("order"))[1]), shop.charges) == ("ReplayMismatch", ["ann"])


async def test_the_remedy_for_a_plans_problem_works_on_the_planned_workflow(shop, client):
    async def order():
        return await shop.pay("ann", 100)

    await shop.fail(shop.charging("ann"))
    async with shop.deploy(order):
        problem = (await client.plan_fork("order")).problems[0]
        assert result_of(await shop.follow(problem, "from_step")) == "ann-1"


@pytest.mark.parametrize(
    ("options", "kept", "attempted"),
    [({}, 2, 1), ({"from_step": 0}, 2, 1), ({"undone": 1}, 1, 2), ({"from_step": 0, "rerun": "charge"}, 0, 3)],
    ids=str,
)
async def test_a_plan_counts_the_effects_that_the_fork_then_makes(shop, client, options, kept, attempted):
    shop.before["cat"] = [Declined]
    async with shop.failed(shop.charging("ann", "bob", "cat")):
        plan = await client.plan_fork("order", **options)
        assert (plan.effects["charge"].kept, plan.effects["charge"].attempted) == (kept, attempted)
        assert shop.charges == ["ann", "bob"]
        result_of(await ended(await plan.apply()))
    assert len(shop.charges) == 2 + attempted


async def test_a_child_whose_failure_was_handled_is_not_recovered(shop, client):
    async def order():
        with suppress(Declined):
            return await shop.pay("ann")
        return await shop.pay("ann")

    shop.before["ann"] = [Declined]
    async with shop.deploy(order):
        result_of(await shop.run())
        assert await client.failures() == []
        (child,) = [each async for each in client.list(Filter(status="ERROR"))]
        assert (await client.plan_fork(Filter(status="ERROR"))).skipped == {"handled": 1}
        refusal = await shop.refusal(id=child.id)
        assert result_of(await shop.follow(refusal, "from_step")) == "ann-1"
    assert shop.charges == ["ann"]


async def test_a_recovery_does_not_fork_the_child_of_a_parent_that_it_refuses(shop, client):
    async def order():
        try:
            await shop.pay("ann")
        except Declined:
            await shop.note("released the stock")
            raise

    shop.before["ann"] = [Declined]
    async with shop.failed(order):
        plan = await client.plan_fork(FAILED)
        assert plan.forked == 0 and plan.skipped["compensated"] == 1
        await (await client.fork_many(FAILED)).finished()
    assert shop.charges == []


async def test_the_client_and_the_view_show_the_whole_trees_ledger(shop, client, sql):
    async def order():
        await shop.charge("ann", 250)
        await shop.pay("bob", 300)

    shop.before["bob"] = [Declined]
    async with shop.failed(order, once_per="customer"):
        assert await shop.states() == ["DONE", "FAILED"]
        fork = await shop.fork()
    ann, bob = effects = await client.effects("order")
    assert (ann.identity, ann.arguments) == ({"customer": "ann"}, {"customer": "ann", "cents": 250})
    assert (ann.workflow_id, bob.root_id, bob.result, bob.is_claimed) == ("order", "order", "bob-2", True)
    assert effects == await client.effects(fork.id) == await client.effects(bob.workflow_id)
    assert await client.effects("order", start=1, limit=1) == [bob]
    rows = await sql.fetch("SELECT idempotency_key::text, state, result FROM forkflow.effects ORDER BY created_at")
    assert [(key, state, json.loads(result)) for key, state, result in rows] == [
        (shop.keys[0], "DONE", "ann-1"),
        (shop.keys[1], "DONE", "bob-2"),
    ]
    with pytest.raises(NotFound):
        await client.effects("nothing")


async def test_a_purge_takes_the_ledger_and_the_id_starts_afresh(shop, client, sql):
    async with shop.failed(shop.charging("ann"), once_per="customer"):
        assert await client.purge(Filter()) == 0
        await shop.fork()
        assert await client.purge(Filter()) == 2
        assert await sql.fetchval("SELECT count(*) FROM forkflow.effect") == 0
        assert result_of(await shop.run()) == ["ann-2"]
    assert len(set(shop.keys)) == 2


async def test_retention_keeps_an_unknown_effect(shop, client, clock):
    shop.after["ann"] = [TimeoutError]
    async with shop.failed(shop.charging("ann")):
        result_of(await shop.run("fine"))
    await clock.skip(days=2)
    shop.app.retention(3600, keep_failures=False)

    async def is_swept():
        return not await client.count(Filter(ids="fine"))

    async with shop.worker():
        await until(is_swept)
    assert await shop.states() == ["UNKNOWN"]
