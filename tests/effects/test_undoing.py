"""What a fork does about effects that were reversed, or may have been."""

import pytest

import forkflow
from forkflow import ForkRefused
from tests.effects.shop import result_of, shop_fixture  # noqa: F401


def compensating(shop, undo, customers=("ann",), where="charge"):
    async def order():
        receipts = [await getattr(shop, where)(customer) for customer in customers]
        try:
            await shop.ship()
        except ValueError:
            await undo(receipts)
            raise
        return receipts

    return order


@pytest.mark.parametrize("where", ["charge", "pay"])
@pytest.mark.parametrize("by", ["result", "identity"])
async def test_a_fork_repeats_just_the_undone_effect_under_a_new_key(shop, by, where):
    order = compensating(shop, lambda paid: shop.refund(paid[0] if by == "result" else "ann"), ("ann", "bob"), where)
    async with shop.failed(order, once_per="customer"):
        assert await shop.states() == ["UNDONE", "DONE"]
        assert result_of(await shop.fork()) == ["ann-3", "bob-2"]
    assert (await shop.states(), len(set(shop.keys))) == (["UNDONE", "DONE", "DONE"], 3)


async def test_a_once_effect_after_an_undone_one_is_kept(shop):
    async with shop.failed(compensating(shop, lambda paid: shop.refund(paid[0]), ("ann", "bob"))):
        assert result_of(await shop.fork()) == ["ann-3", "bob-2"]


async def test_the_only_effect_is_undone_each_time_the_workflow_fails(shop):
    async with shop.failed(compensating(shop, lambda _: shop.refund("everything"))):
        shop.is_broken = True
        await shop.fork()
        assert len(shop.charges) == len(shop.refunds) == 2
        shop.is_broken = False
        assert result_of(await shop.fork()) == ["ann-3"]
    assert await shop.states() == ["UNDONE", "UNDONE", "DONE"]


async def test_an_undo_that_names_none_of_several_is_not_guessed_at(shop):
    async with shop.failed(compensating(shop, lambda _: shop.refund("something"), ("ann", "bob"))):
        assert await shop.states() == ["DONE", "DONE"]
        assert (await shop.refusal()).reason == "compensated"
        assert (await shop.refusal(undone="charge")).reason == "ambiguous_result"
        assert result_of(await shop.fork(undone=1)) == ["ann-1", "bob-3"]


@pytest.mark.parametrize("where", ["charge", "pay"])
async def test_undone_all_repeats_every_call_of_its_step(shop, where):
    async with shop.failed(compensating(shop, lambda _: shop.note("both refunded"), ("ann", "bob"), where)):
        refusal = await shop.refusal(undone="charge")
        assert result_of(await shop.follow(refusal, "undone_all")) == ["ann-3", "bob-4"]


def refunded_by_a_child(shop):
    @shop.write(compensating(shop, lambda paid: give_back(paid[0]))).workflow
    async def give_back(receipt):
        await shop.refund(receipt)

    return shop.failed()


async def test_what_a_child_undid_happens_again_by_following_the_refusals(shop):
    async with refunded_by_a_child(shop):
        assert await shop.states() == ["UNDONE"]
        with pytest.raises(ForkRefused, match="undid an effect of another workflow") as refusal:
            await shop.fork(discard="give_back")
        info = await shop.follow(refusal.value, "from_step")
    assert (result_of(info), shop.refunds) == (["ann-2"], ["ann-1"])


@pytest.mark.parametrize("once", [False, True])
async def test_a_step_that_undoes_nothing_needs_no_option(shop, once):
    @shop.write(compensating(shop, lambda _: alert())).step(once=once, undoes=())
    async def alert():
        pass

    async with shop.failed():
        assert result_of(await shop.fork()) == ["ann-1"]


@pytest.mark.parametrize("where", ["charge", "pay"])
@pytest.mark.parametrize(("remedy", "receipt"), [("undone", "ann-2"), ("discard", "ann-1")])
async def test_an_undeclared_step_after_the_failure_gets_both_answers(shop, remedy, receipt, where):
    async with shop.failed(compensating(shop, lambda _: shop.note("refunded?"), where=where)):
        refusal = await shop.refusal()
        assert [(each.options, each.repeats_effects) for each in refusal.remedies] == [
            ({"undone": ["charge"]}, True),
            ({"discard": ["note"]}, False),
        ]
        assert result_of(await shop.follow(refusal, remedy)) == [receipt]
    assert len(shop.charges) == len(set(shop.keys))
    assert await shop.states() == ["UNDONE"] * (remedy == "undone") + ["DONE"]


@pytest.mark.parametrize("options", [{"undone": "charge"}, {"rerun": "charge"}], ids=str)
async def test_a_withdrawn_fork_leaves_the_ledger_as_it_was(shop, client, options):
    async def ledger():
        return [(each.state, each.is_claimed, each.idempotency_key) for each in await client.effects("order")]

    await shop.fail(shop.charging("ann"))
    before = await ledger()
    await (await client.fork("order", 0, **options)).cancel()
    assert await ledger() == before
    async with shop.worker():
        assert result_of(await shop.fork(0)) == ["ann-1"]


@pytest.mark.parametrize("options", [{}, {"once_per": "customer"}], ids=["once", "once_per"])
async def test_an_effect_whose_result_was_supplied_after_a_mismatch_can_be_undone(shop, options):
    async def order():
        receipt = await shop.charge("ann", 200)
        try:
            await shop.ship()
        except ValueError:
            await shop.refund(receipt)
            raise
        return receipt

    await shop.fail(shop.charging("ann"), **options)
    shop.is_broken = True
    async with shop.deploy(order, **options):
        stopped = await shop.fork(0)
        assert (await shop.follow(stopped.error, "results", "ann-1")).error.type == "ValueError"
        shop.is_broken = False
        assert (result_of(await shop.fork()), shop.refunds) == ("ann-2", ["ann-1"])


async def test_after_continuing_an_undo_that_names_no_effect_undoes_none(shop):
    async def order(has_continued=False):
        if not has_continued:
            await forkflow.continue_as(shop.order(True))
        await shop.charge("ann")
        await shop.refund("a receipt that retention has deleted")

    async with shop.deploy(order):
        result_of(await shop.run())
    assert await shop.states() == ["DONE"]
