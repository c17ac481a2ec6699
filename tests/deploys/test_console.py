import json

import forkflow
from forkflow import Call
from forkflow_workers import Worker
from tests.dashboard import signed_in
from tests.deploys.shop import shop, until_count


async def test_the_dashboard_upgrades_rolls_back_and_deletes_a_schedule(client, url):
    v1 = shop("v1", [])
    v1.schedule("@yearly", v1.workflows["which"])
    async with Worker(v1, url):
        await client.start_many([Call("subscribe", customer="ann"), Call("dunning")])
        await until_count(client, 2, status="WAITING")

    async with Worker(shop("v2", [], checks_fraud=True), url), signed_in(client) as visitor:
        page = await visitor.press(await visitor.open("/workers"), "Upgrade them")
        assert "v2 doesn't fit 1 of subscribe on v1" in page.text
        await until_count(client, 1, version="v2", workflow="dunning")

        assert "Undeclared" in (page := await visitor.open("/schedules")).text
        assert "No schedules" in (await visitor.press(page, "Delete it")).text

        async with Worker(v1, url):
            await visitor.press(await visitor.open("/workers"), "Make it current")
            assert [each.name for each in await client.versions() if each.is_current] == ["v1"]


async def test_commands_choose_the_version_and_manage_a_schedule(client, url, processes):
    async def run(*arguments):
        code, output = await processes.run(*arguments, "--json", "--url", url)
        assert code == 0, output
        return json.loads(output)

    async with Worker(shop("v1", []), url), Worker(shop("v2", []), url):
        assert [each["name"] for each in await run("versions", "set-current", "v1") if each["is_current"]] == ["v1"]
    await run("schedules", "create", "ann", "@daily", "subscribe", "customer=ann")
    changes = ["--cron", "0 9 * * *", "--catch-up", "none", "--workflow", "subscribe", "customer=bob"]
    updated = await run("schedules", "update", "ann", *changes)
    assert (updated["cron"], updated["catch_up"]) == ("0 9 * * *", "none")
    assert (await (await client.schedule("ann").trigger()).get()).input == {"customer": "bob"}
    await run("schedules", "delete", "ann", "--yes")
    assert await client.schedules() == []


async def test_the_dashboard_creates_and_edits_a_schedule(client):
    async def next_input():
        return (await (await client.schedule("<b>ann").trigger()).get()).input

    async with signed_in(client) as visitor:
        form = await visitor.click(await visitor.open("/schedules"), "New schedule")
        typed = {"name": "<b>ann", "cron": "0 25 * * *", "workflow": "digest", "input": "to=ann", "catch_up": "all"}
        form = await visitor.press(form, "Create the schedule", typed)
        assert (form.status, await client.schedules()) == (400, []) and "isn't valid" in form.text

        page = await visitor.press(form, "Create the schedule", {"cron": "0 9 * * *", "catch_up": "all"})
        assert page.rows == ["<b>ann"] and await next_input() == {"to": "ann"}
        again = await visitor.press(await visitor.open("/schedule"), "Create the schedule", typed | {"cron": "@daily"})
        assert "Another schedule is named" in again.text

        form = await visitor.click(page, "Edit")
        page = await visitor.press(form, "Save the schedule", {"timezone": "Asia/Tokyo"})
        info = await client.schedule("<b>ann").get()
        assert (info.cron, info.timezone, info.catch_up) == ("0 9 * * *", "Asia/Tokyo", "all")
        assert await next_input() == {"to": "ann"}

        form = await visitor.press(await visitor.click(page, "Edit"), "Save the schedule", {"input": "to=bob"})
        assert "Name the workflow" in form.text
        await visitor.press(form, "Save the schedule", {"workflow": "digest"})
        assert await next_input() == {"to": "bob"}

    async with signed_in(client, read_only=True) as visitor:
        assert not (await visitor.open("/schedules")).all("a", "Edit")
        assert not (await visitor.open("/schedule")).all("form", "Create the schedule")


async def test_the_dashboard_shows_continuations_and_unread_messages_and_ends_a_workflow_now(client, url):
    app = forkflow.App()

    @app.workflow
    async def loop(turn: int = 0):
        if turn < 2:
            await forkflow.continue_as(loop(turn + 1))
        await forkflow.receive("read")
        await forkflow.publish("state", "waiting")
        await forkflow.receive("never")

    async with Worker(app, url):
        await client.send("loop", "read", "seen already", start=loop())
        await client.send("loop", "other", "<i>still here")
        await client.handle("loop").value("state")

    async with signed_in(client) as visitor:
        page = await visitor.open("/workflow", id="loop")
        assert "Continued 2 times" in page.text
        unread = page.text.partition("Unread messages")[2]
        assert "<i>still here" in unread and "seen already" not in unread

        page = await visitor.press(page, "Cancel the workflow")  # no worker is left to clean up
        assert "ends once it has cleaned up" in page.text
        page = await visitor.press(page, "End it with no clean-up")
        assert (await client.get("loop")).status == "CANCELLED" and "cleaned up" not in page.text
