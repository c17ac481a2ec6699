"""Each remedy that the command line or the dashboard offers can be followed as it stands."""

import re

import pytest

from tests.dashboard import signed_in
from tests.effects.shop import result_of, shop_fixture  # noqa: F401
from tests.support import ended
from tests.terminal import cli_fixture, shell_words  # noqa: F401

MARKUP = "<i>[bold]Ann & 'Co'[/bold]</i>"


@pytest.fixture
async def visitor(client):
    async with signed_in(client) as visitor:
        yield visitor


async def latest(shop):
    return await ended(await shop.client.handle("order").latest())


def in_doubt(shop, **options):
    shop.after["ann"] = [TimeoutError]
    return shop.failed(shop.charging("ann"), **options)


def compensated(shop):
    async def order():
        receipt = await shop.charge("ann")
        try:
            await shop.ship()
        except ValueError:
            await shop.note("refunded?")
            raise
        return receipt

    return shop.failed(order)


@pytest.mark.parametrize("step", ["charge", "billing.charge", "it's a=b"])
@pytest.mark.parametrize("command", [("fork", 4), ("show", 0)], ids=str)
async def test_a_result_is_filled_into_the_offered_command(cli, shop, command, step):
    async with in_doubt(shop, name=step):
        ran = await cli(command[0], "order", code=command[1])
        assert "fork(" not in ran.text and "may repeat an effect" in ran.text
        (line,) = ran.offers("--set-result")
        await cli(*shell_words(line.replace("<result>", "42")))
    assert (result_of(await latest(shop)), shop.charges) == ([42], ["ann"])


async def test_the_command_for_a_recovery_in_doubt_reruns_only_the_doubts(cli, shop):
    async with in_doubt(shop):
        await cli(*(await cli("fork", "--unrecovered", "--yes", code=4)).offer("--rerun-doubts charge"), "--yes")
    assert (await latest(shop)).fork_options["rerun"] == []
    assert len(shop.keys) == 2 and len(set(shop.keys)) == 1


async def test_the_dashboard_keeps_the_answer_about_all_doubts_when_the_plan_is_updated(shop, client, visitor):
    async with in_doubt(shop):
        plan = await visitor.press(await visitor.open("/plan", status="ERROR"), "no call of charge")
        made = await visitor.press(await visitor.press(plan, "Update the plan"), "Fork ")
        await client.recovery(made.url.params["id"]).finished()
        assert (await latest(shop)).fork_options["rerun_doubts"] == ["charge"]


@pytest.mark.parametrize("blank", ["charge=", "charge= "])
async def test_the_command_line_refuses_a_blank_result(cli, shop, blank):
    async with in_doubt(shop):
        await cli("fork", "order", "--set-result", blank, code=2)
    assert (await latest(shop)).id == "order"


@pytest.mark.parametrize("selection", [["order"], ["--unrecovered", "--yes"]], ids=["one", "many"])
@pytest.mark.parametrize(("flag", "receipt"), [("--undone charge", "ann-2"), ("--discard note", "ann-1")])
async def test_both_answers_about_an_undo_are_commands(cli, shop, selection, flag, receipt):
    async with compensated(shop):
        await cli(*(await cli("fork", *selection, code=4)).offer(flag), "--yes")
    assert result_of(await latest(shop)) == receipt


async def test_a_mismatch_offers_allow_new(cli, shop):
    await shop.fail(shop.charging("ann"))
    async with shop.deploy(shop.charging("cat", "ann")):
        stopped = await cli("fork", "order", "--from-step", "0", code=5)
        remedy = stopped.offer("--allow-new charge")
        assert (await cli(*stopped.offer("show"))).offer("--allow-new charge") == remedy
        assert "If the code now fits" in (await cli("failures")).text
        await cli(*remedy)
    assert result_of(await latest(shop)) == ["cat-2", "ann-1"]


async def test_yes_does_not_apply_a_plan_that_does_not_fit(cli, shop):
    await shop.fail(shop.charging("ann"))
    async with shop.deploy(shop.charging("ann"), name="collect"):
        assert "--ignore-problems" in (await cli("fork", "--unrecovered", "--yes", code=4)).text
        assert (await latest(shop)).id == "order"
        planned = await cli("fork", "--unrecovered", "--dry-run", code=5)
        await cli(*planned.offer("--ignore-problems"), "--yes", code=5)
    assert ((await latest(shop)).forked_from, shop.charges) == ("order", ["ann"])


async def test_effects_are_listed_as_text_and_as_json(cli, shop):
    await shop.fail(shop.charging(MARKUP, *map(str, range(11))), once_per="customer")
    listed = await cli(*(await cli("show", "order")).offer("effects"))
    assert MARKUP in listed.text and listed.text.count("DONE") == 12
    effects = (await cli("effects", "order", "--json")).json
    assert [each["idempotency_key"] for each in effects] == shop.keys
    assert (effects[0]["identity"], effects[0]["state"]) == ({"customer": MARKUP}, "DONE")
    await cli("effects", "nothing", code=3)


@pytest.mark.parametrize("step", ["charge", "billing.charge", "a=b"])
@pytest.mark.parametrize("path", ["/workflow", "/plan"])
async def test_the_dashboard_asks_for_a_result_and_refuses_a_blank(shop, visitor, path, step):
    async with in_doubt(shop, name=step):
        follow = visitor.press if path == "/plan" else visitor.click
        page = await follow(await visitor.open(path, id="order"), "took effect")
        assert "A result is needed" in page.text and not page.all("form", "Fork this workflow")
        blank = await visitor.press(page, "Update the plan")
        assert "is blank" in blank.text and not blank.all("form", "Fork this workflow")
        typed = re.sub("(}?)$", r"42\1", page.all("form", "Update the plan")[0]["fields"]["fork.results"], count=1)
        await visitor.press(await visitor.press(page, "Update the plan", {"fork.results": typed}), "Fork this workflow")
        assert (result_of(await latest(shop)), shop.charges) == ([42], ["ann"])


@pytest.mark.parametrize("query", [{"id": "order"}, {"status": "ERROR"}], ids=["one", "many"])
@pytest.mark.parametrize(("link", "receipt"), [("was undone", "ann-2"), ("undid nothing", "ann-1")])
async def test_both_answers_about_an_undo_are_buttons(shop, client, visitor, query, link, receipt):
    async with compensated(shop):
        plan = await visitor.press(await visitor.open("/plan", **query), link)
        made = await visitor.press(plan, "Fork ")
        if "id" not in query:
            await client.recovery(made.url.params["id"]).finished()
        assert result_of(await latest(shop)) == receipt


async def test_the_dashboard_needs_a_tick_for_a_plan_that_does_not_fit_and_offers_allow_new(shop, visitor):
    await shop.fail(shop.charging("ann"))
    async with shop.deploy(shop.charging(MARKUP, "ann")):
        plan = await visitor.open("/plan", id="order")
        assert "Nothing was forked" in (await visitor.press(plan, "anyway")).text
        await visitor.press(plan, "anyway", {"ignore_problems": "on"})
        await latest(shop)
        page = await visitor.open("/workflow", id=(await shop.fork(0)).id)
        assert MARKUP in page.text and "<i>[bold]" not in page.html
        assert "Unclaimed" in page.text
        await visitor.press(await visitor.click(page, "for any other new arguments"), "Fork this workflow")
        assert result_of(await latest(shop)) == [f"{MARKUP}-2", "ann-1"]


async def test_the_dashboard_shows_the_first_effects_and_links_to_all(shop, visitor):
    await shop.fail(shop.charging(MARKUP, *map(str, range(11))))
    card = await visitor.open("/workflow", id="order")
    assert "Effects of its tree 12" in card.text and [key for key in shop.keys if key in card.text] == shop.keys[:10]
    page = await visitor.click(card, "All effects")
    assert all(key in page.text for key in shop.keys)
    assert MARKUP in page.text and "<i>[bold]" not in page.html + card.html
    assert (await visitor.open("/workflow/effects", id="nothing")).status == 404
