"""`once_per`: a few values identify an effect anywhere in its tree."""

import asyncio
from dataclasses import dataclass

import pytest

from forkflow import DefinitionError
from tests.effects.shop import Declined, result_of, shop_fixture, stop_of  # noqa: F401


@dataclass
class Invoice:
    id: int | None
    period: str = "May"


@pytest.mark.parametrize(
    ("once_per", "invoices", "receipts"),
    [
        ("invoice.id", [Invoice(1), Invoice(2), Invoice(1)], [1, 2, 1]),
        ("invoice.id", [{"id": 1}, {"id": 2}, {"id": 1}], [1, 2, 1]),
        ("invoice", [Invoice(1), Invoice(1, "June"), Invoice(1)], [1, 2, 1]),
        (("invoice.id", "invoice.period"), [Invoice(1), Invoice(1, "June"), Invoice(2), Invoice(1)], [1, 2, 3, 1]),
        ("invoice.id", [Invoice(None)], None),
        ("invoice.number", [Invoice(1)], None),
        ("invoice", [object()], None),
    ],
)
async def test_paths_identify_an_effect_or_stop_it_before_it_acts(shop, once_per, invoices, receipts):
    async def order():
        return [await bill(invoice) for invoice in invoices]

    @shop.write(order).step(once_per=once_per)
    async def bill(invoice):
        return await shop.take("ann")

    async with shop.worker():
        info = await shop.run()
    if receipts:
        assert result_of(info) == [f"ann-{number}" for number in receipts]
    else:
        assert stop_of(info) == "InvalidArgument"
    assert len(shop.charges) == len(set(shop.keys)) == max(receipts or [0])


@pytest.mark.parametrize("where", ["charge", "pay"])
@pytest.mark.parametrize("declines", [0, 1])
async def test_racing_siblings_charge_once(shop, where, declines):
    async def order():
        outcomes = await asyncio.gather(*(getattr(shop, where)("ann") for _ in range(6)), return_exceptions=True)
        return [each for each in outcomes if not isinstance(each, Declined)]

    shop.before["ann"] = [Declined] * declines
    async with shop.deploy(order, once_per="customer"):
        assert result_of(await shop.run()) == ["ann-1"] * (6 - declines)
    assert shop.charges == ["ann"] and len(set(shop.keys)) == 1


async def test_another_tree_has_its_own_effects_and_keys(shop):
    async with shop.failed(shop.charging("ann"), once_per="customer"):
        assert result_of(await shop.run("other")) == ["ann-2"]
    assert len(set(shop.keys)) == 2


async def test_the_key_follows_the_identity_into_a_child_with_other_arguments(shop):
    async def order():
        return await shop.pay("ann", 300)

    shop.before["ann"] = [Declined]
    await shop.fail(shop.charging("ann"), once_per="customer")
    async with shop.deploy(order, once_per="customer"):
        assert result_of(await shop.fork()) == "ann-1"
    assert shop.keys[0] == shop.keys[1]


async def test_a_further_customer_needs_no_override(shop):
    await shop.fail(shop.charging("ann", "bob"), once_per="customer")
    async with shop.deploy(shop.charging("cat", "ann", "bob"), once_per="customer"):
        assert result_of(await shop.fork(0)) == ["cat-3", "ann-1", "bob-2"]


@pytest.mark.parametrize(
    ("remedy", "receipt"), [("trust_checkpoints", "ann-1"), ("results", "by hand"), ("rerun", "ann-2")]
)
async def test_other_arguments_stop_it_and_each_remedy_works(shop, remedy, receipt):
    await shop.fail(shop.charging("ann", cents=250), once_per="customer")
    async with shop.deploy(shop.charging("ann", cents=300), once_per="customer"):
        info = await shop.fork(0)
        assert "cents was 250, and is now 300" in info.error.message
        assert result_of(await shop.follow(info.error, remedy, "by hand")) == [receipt]
    assert len(shop.charges) == len(set(shop.keys)) == (2 if remedy == "rerun" else 1)


@pytest.mark.parametrize("cut", [None, 0])
async def test_once_per_can_be_declared_after_the_effect(shop, cut):
    await shop.fail(shop.charging("ann"))
    async with shop.deploy(shop.charging("ann", "bob"), once_per="customer"):
        assert result_of(await shop.fork(cut)) == ["ann-1", "bob-2"]


@pytest.mark.parametrize(
    "options",
    [
        *({"once_per": each} for each in ("custmer", (), "", 3, ("customer", 3), "customer.", "customer..id")),
        {"not_applied": Declined},
        {"once": True, "not_applied": "Declined"},
        {"undoes": "charge"},
    ],
    ids=str,
)
def test_a_bad_declaration_is_refused_at_once(app, options):
    with pytest.raises(DefinitionError):
        app.step(name="charge", **options)(lambda customer: None)


@pytest.mark.parametrize(("once", "verify"), [(False, lambda customer: None), (True, lambda: None)])
def test_verify_needs_an_effect_and_its_arguments(app, once, verify):
    with pytest.raises(DefinitionError):
        app.step(name="charge", once=once)(lambda customer: None).verify(verify)
