"""Forks onto code whose effects were renamed, moved, reordered or given other arguments."""

import asyncio

import attrs
import pytest

import forkflow
from tests.effects.shop import result_of, shop_fixture, stop_of  # noqa: F401
from tests.support import ended, until_steps


@pytest.mark.parametrize("cut", [None, 0])
async def test_a_renamed_effect_stops_until_its_former_name_is_declared(shop, cut):
    await shop.fail(shop.charging("ann"))
    async with shop.deploy(shop.charging("ann"), name="collect"):
        info = await shop.fork(cut)
        assert stop_of(info) == "ReplayMismatch" and "formerly" in info.error.message
    async with shop.deploy(shop.charging("ann"), name="collect", formerly="charge"):
        assert result_of(await shop.fork()) == ["ann-1"]
    assert shop.charges == ["ann"]


@pytest.mark.parametrize("options", [{"once": False}, {}, {"once_per": "customer"}], ids=["plain", "once", "once_per"])
async def test_formerly_carries_results_and_keys(shop, options):
    shop.before["bob"] = [ConnectionError]
    await shop.fail(shop.charging("ann", "bob"), **options)
    async with shop.deploy(shop.charging("ann", "bob"), name="collect", formerly="charge", **options):
        assert result_of(await shop.fork()) == ["ann-1", "bob-2"]
    assert shop.charges == ["ann", "bob"] and shop.keys[1] == shop.keys[2]


async def test_a_rename_that_is_rolled_back_still_finds_its_effects(shop):
    await shop.fail(shop.charging("ann", "bob"))
    async with shop.deploy(shop.charging("bob", "ann"), name="collect", formerly="charge"):
        assert result_of(await shop.fork(0)) == ["bob-2", "ann-1"]
    async with shop.deploy(shop.charging("bob", "ann")):
        assert result_of(await shop.fork(0)) == ["bob-2", "ann-1"]
    assert shop.charges == ["ann", "bob"]


@pytest.mark.parametrize("change", ["renamed", "declared", "moved"])
async def test_a_deploy_under_a_waiting_workflow_does_not_charge_again(shop, client, change):
    def waiting_after(step):
        async def order():
            receipt = await getattr(shop, step)("ann", 100)
            await forkflow.receive("go")
            return receipt

        return order

    async with shop.deploy(waiting_after("charge")):
        handle = await client.start(shop.order())
        await until_steps(client, handle.id, 2)
    options = {"renamed": {"name": "collect"}, "declared": {"name": "collect", "formerly": "charge"}, "moved": {}}
    async with shop.deploy(waiting_after("pay" if change == "moved" else "charge"), **options[change]):
        await handle.send("go")
        info = await ended(handle)
    assert result_of(info) == "ann-1" if change == "declared" else stop_of(info) == "ReplayMismatch"
    assert shop.charges == ["ann"]


async def test_a_result_follows_its_effect_into_a_child_and_out_again(shop):
    async def order():
        return [await shop.pay("ann", 100)]

    await shop.fail(shop.charging("ann"))
    async with shop.deploy(order):
        info = await shop.fork()
        assert stop_of(info) == "ReplayMismatch"
        assert result_of(await shop.follow(info.error, "from_step")) == ["ann-1"]
    async with shop.deploy(shop.charging("ann")):
        assert result_of(await shop.fork(0)) == ["ann-1"]
    assert shop.charges == ["ann"]


async def test_reordered_effects_keep_their_own_results(shop):
    await shop.fail(shop.charging("ann", "bob"))
    async with shop.deploy(shop.charging("bob", "ann", "cat")):
        assert result_of(await shop.fork(0)) == ["bob-2", "ann-1", "cat-3"]


async def test_two_equal_calls_are_two_effects_and_stay_two(shop):
    async with shop.failed(shop.charging("ann", "ann")):
        assert result_of(await shop.fork(0)) == ["ann-1", "ann-2"]
    assert len(shop.charges) == len(set(shop.keys)) == 2


@pytest.mark.parametrize("trust", [False, True])
async def test_a_new_effect_ahead_of_old_ones_needs_allow_new(shop, trust):
    await shop.fail(shop.charging("ann", "bob"))
    async with shop.deploy(shop.charging("cat", "ann", "bob")):
        info = await shop.fork(trust_checkpoints=trust)
        assert stop_of(info) == "ReplayMismatch"
        info = await shop.follow(info.error, "from_step")
        assert (stop_of(info), shop.charges) == ("ReplayMismatch", ["ann", "bob"])
        assert result_of(await shop.follow(info.error, "allow_new")) == ["cat-3", "ann-1", "bob-2"]
    assert shop.charges == ["ann", "bob", "cat"]


@pytest.mark.parametrize(("remedy", "receipt"), [("results", "by hand"), ("allow_new", "ann-2")])
async def test_a_changed_argument_is_named_with_both_values(shop, remedy, receipt):
    await shop.fail(shop.charging("ann", cents=250))
    async with shop.deploy(shop.charging("ann", cents=300)):
        for cut in (None, 0):
            info = await shop.fork(cut)
            assert "cents was 250, and is now 300" in info.error.message
        assert shop.charges == ["ann"]
        assert result_of(await shop.follow(info.error, remedy, "by hand")) == [receipt]
    assert len(shop.charges) == (2 if remedy == "allow_new" else 1)


@pytest.mark.parametrize("cut", [None, 0])
@pytest.mark.parametrize("options", [{}, {"once_per": "customer"}], ids=["once", "once_per"])
async def test_trust_never_repeats_effects_that_moved_into_gather(shop, options, cut):
    async def order():
        return await asyncio.gather(shop.charge("ann", 300), shop.charge("bob", 300))

    await shop.fail(shop.charging("ann", "bob"), **options)
    async with shop.deploy(order, **options):
        info = await shop.fork(cut, trust_checkpoints=True)
    if options:
        assert result_of(info) == ["ann-1", "bob-2"]
    else:
        assert stop_of(info) == "ReplayMismatch"
    assert shop.charges == ["ann", "bob"]


async def test_a_fork_from_an_effect_that_would_be_kept_is_refused(shop):
    async with shop.failed(shop.charging("ann")):
        refusal = await shop.refusal("charge")
        assert refusal.reason == "effect_kept"
        assert result_of(await shop.follow(refusal, "from_step")) == ["ann-1"]
        assert result_of(await shop.fork("charge", rerun="charge")) == ["ann-2"]
    assert len(set(shop.keys)) == 2


class Row:
    """Forkflow can't read it."""

    __slots__ = ("_name",)

    def __init__(self, name):
        self._name = name

    def name(self):
        return self._name


@attrs.define
class Customer:
    _name: str

    def name(self):
        return self._name


@pytest.mark.parametrize("wrap", [Row, Customer])
async def test_an_object_as_an_argument_never_gets_anothers_receipt(shop, wrap):
    async def order():
        receipts = [await bill(wrap(name)) for name in await unpaid()]
        await shop.ship()
        return receipts

    app = shop.write(order)

    @app.step(name="unpaid")
    async def unpaid():
        return ["bob"] if shop.charges else ["ann"]

    @app.step(once=True)
    async def bill(customer):
        return await shop.take(customer.name())

    async with shop.failed():
        info = await shop.fork("unpaid")
        assert stop_of(info) == "ReplayMismatch" and "once_per" in info.error.message
        assert shop.charges == ["ann"]
        assert result_of(await shop.follow(info.error, "allow_new")) == ["bob-2"]
    assert len(set(shop.keys)) == 2


async def test_an_unreadable_argument_is_matched_by_place_only_before_the_cut(shop):
    async def order():
        receipt = await bill(Row("ann"))
        await shop.ship()
        return receipt

    @shop.write(order).step(once=True)
    async def bill(customer):
        return await shop.take(customer.name())

    async with shop.failed():
        assert result_of(await shop.fork()) == "ann-1"
        info = await shop.fork(0)
        assert stop_of(info) == "ReplayMismatch" and "Row" in info.error.message
        assert result_of(await shop.follow(info.error, "results", "ann-1")) == "ann-1"
    assert shop.charges == ["ann"]


async def test_a_methods_self_is_no_part_of_the_identity(shop):
    async def order():
        receipt = await Gateway().bill("ann")
        await shop.ship()
        return receipt

    app = shop.write(order)

    class Gateway:
        @app.step(once=True)
        async def bill(self, customer):
            return await shop.take(customer)

    async with shop.failed():
        assert result_of(await shop.fork(0)) == "ann-1"
    assert [each.identity for each in await shop.client.effects("order")] == [{"customer": "ann"}]


@pytest.mark.parametrize("is_inlined", [False, True])
async def test_a_replaced_child_answers_for_the_effects_of_its_earlier_histories(shop, is_inlined):
    async def order():
        await (shop.charge("ann", 200) if is_inlined and not shop.is_broken else rounds(1))
        await shop.ship()
        return await shop.charge("bob")

    @shop.write(order).workflow
    async def rounds(left):
        if left:
            await shop.charge("ann")
            await forkflow.continue_as(rounds(left - 1))

    async with shop.failed():
        info = await shop.fork(0)
    assert (info.status, shop.charges) == (("ERROR", ["ann"]) if is_inlined else ("SUCCESS", ["ann", "bob"]))
