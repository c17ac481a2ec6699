import json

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
    assert (await run("schedules", "update", "ann", "--cron", "0 9 * * *"))["cron"] == "0 9 * * *"
    await run("schedules", "delete", "ann", "--yes")
    assert await client.schedules() == []
