"""Following a remedy leads on, and repeats an effect only where it says so."""

import asyncio

import pytest

import forkflow
from tests.effects.shop import result_of, shop_fixture, stop_of  # noqa: F401
from tests.support import ended, until

CUSTOMERS = ["ann", "bob", "cat"]


async def take(shop, remedy, id):
    options = dict(remedy.options)
    if options.get("results"):
        options["results"] = dict.fromkeys(options["results"], "by hand")
    return await ended(await shop.client.fork(remedy.workflow_id or id, **options))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"from_step": "shipping"}, "step_not_reached"),
        ({"from_step": 9}, "step_not_reached"),
        ({"undone": "ship"}, "step_not_reached"),
        ({"results": {"charges": 1}}, "step_not_reached"),
        ({"results": {"charge": 1}}, "ambiguous_result"),
        ({"undone": "charge"}, "ambiguous_result"),
        ({"from_step": "charge"}, "effect_kept"),
        ({"from_step": 1}, "effect_kept"),
    ],
    ids=str,
)
async def test_every_remedy_of_a_refusal_ends_in_success(shop, options, reason):
    async with shop.failed(shop.charging("ann", "bob")):
        refusal = await shop.refusal(**options)
        assert refusal.reason == reason and refusal.remedies
        for number, remedy in enumerate(refusal.remedies):
            shop.is_broken = True
            source = await shop.run(f"order-{number}")
            shop.is_broken, charged = False, len(shop.charges)
            result_of(await take(shop, remedy, source.id))
            assert (len(shop.charges) > charged) == remedy.repeats_effects, remedy


async def test_a_workflow_that_was_forked_points_to_its_fork_or_a_branch(shop):
    async with shop.failed(shop.charging("ann")):
        await shop.fork()
        refusal = await shop.refusal(0)
        assert (refusal.reason, len(refusal.remedies)) == ("already_forked", 2)
        for remedy in refusal.remedies:
            assert result_of(await take(shop, remedy, "order")) == ["ann-1"]
    assert shop.charges == ["ann"]


async def test_a_live_workflow_is_cancelled_and_its_effects_are_kept(shop, client):
    async def order():
        return [await shop.charge("ann"), await forkflow.receive("go")]

    async def is_charged():
        return await shop.states() == ["DONE"]

    async with shop.deploy(order):
        await client.start(shop.order(), id="order")
        await until(is_charged)
        (remedy,) = (await shop.refusal(0)).remedies
        fork = await client.fork("order", **remedy.options)
        await fork.send("go", "now")
        assert result_of(await ended(fork)) == ["ann-1", "now"]


@pytest.mark.parametrize("cut", [None, 0])
@pytest.mark.parametrize("how", ["steps", "children", "spawns"])
@pytest.mark.parametrize("options", [{}, {"once_per": "customer"}], ids=["once", "once_per"])
async def test_rerun_for_one_of_three_side_by_side_charges_only_that_one(shop, options, how, cut):
    async def order():
        if how == "spawns":
            return [await child.result() for child in [await forkflow.spawn(shop.pay(each)) for each in CUSTOMERS]]
        return await asyncio.gather(*map(shop.charge if how == "steps" else shop.pay, CUSTOMERS))

    async def take(customer, take=shop.take):
        if customer == "cat":
            await until(are_others_done)
        return await take(customer)

    async def are_others_done():
        return (await shop.states()).count("DONE") >= 2

    shop.take, shop.before["cat"] = take, [TimeoutError]
    async with shop.failed(order, **options) as info:
        assert stop_of(info) == "OutcomeUnknown"
        assert [receipt[:3] for receipt in result_of(await shop.fork(cut, rerun="charge"))] == CUSTOMERS
    assert sorted(shop.charges) == CUSTOMERS and len(set(shop.keys)) == 3


@pytest.mark.parametrize("remedy", ["rerun", "results"])
async def test_two_calls_in_doubt_are_settled_without_a_second_charge(shop, remedy):
    async def order():
        return await asyncio.gather(shop.charge("ann"), shop.charge("bob"))

    async def take(customer, take=shop.take):
        await until(are_both_begun)
        return await take(customer)

    async def are_both_begun():
        return len(await shop.states()) == 2

    shop.take = take
    (shop.before if remedy == "rerun" else shop.after).update(ann=[TimeoutError], bob=[TimeoutError])
    async with shop.failed(order):
        refusal = await shop.refusal()
        try:
            info = await shop.follow(refusal, remedy, "by hand")
        except forkflow.ForkRefused as second:
            info = await shop.follow(second, remedy, "by hand")
        result_of(info)
    assert sorted(shop.charges) == ["ann", "bob"]
