"""Cron schedules."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

import forkflow
from forkflow_workers import Worker
from tests.support import until

BERLIN = ZoneInfo("Europe/Berlin")
NOON = datetime(2030, 1, 1, 12, 10, tzinfo=UTC)


@pytest.fixture
def report(app):
    @app.workflow
    async def report(tick: datetime):
        return tick

    return report


async def move_to(moment, clock, client):
    await clock.set(moment)

    async def has_caught_up():
        return (await client.schedule("report").get()).next_at > moment

    await until(has_caught_up)


async def ticks(client):
    return [info.input["tick"] async for info in client.list()]


@pytest.mark.parametrize(
    ("day", "expected"),
    [
        (datetime(2030, 3, 30, tzinfo=UTC), ["30 02:30 +0100", "31 03:00 +0200", "01 02:30 +0200"]),
        (datetime(2030, 10, 26, tzinfo=UTC), ["26 02:30 +0200", "27 02:30 +0200", "28 02:30 +0100"]),
    ],
)
async def test_a_daily_job_fires_once_a_day_through_daylight_saving(app, report, client, url, clock, day, expected):
    app.schedule("30 2 * * *", report, timezone="Europe/Berlin")
    await clock.set(day)
    async with Worker(app, url), Worker(app, url):
        for minutes in [*range(10, 200, 20), *range(1450, 1640, 20), *range(2890, 3080, 20)]:
            await move_to(day + timedelta(minutes=minutes), clock, client)
    assert [f"{tick:%d %H:%M %z}" for tick in await ticks(client)] == expected


@pytest.mark.parametrize(("catch_up", "hours"), [("all", range(1, 101)), ("latest", [100]), (False, [])])
async def test_a_hundred_missed_ticks_follow_the_policy(app, report, client, url, clock, catch_up, hours):
    app.schedule("@hourly", report, catch_up=catch_up)
    await clock.set(NOON)
    async with Worker(app, url), Worker(app, url):
        await client.schedule("report").pause()
        await clock.skip(hours=100)
    async with Worker(app, url):
        assert ((await client.schedules())[0].paused, await client.count()) == (True, 0)
        await client.schedule("report").resume()
        await move_to(NOON + timedelta(hours=100), clock, client)
        await move_to(NOON.replace(minute=0, second=5) + timedelta(hours=101), clock, client)
    assert await ticks(client) == [NOON.replace(minute=0) + timedelta(hours=hour) for hour in [*hours, 101]]


async def test_trigger_and_backfill_need_no_code_and_repeat_no_tick(app, report, client, url, clock):
    app.schedule("0 9 * * MON-FRI", report, timezone=BERLIN)
    await clock.set(NOON)
    schedule = client.schedule("report")
    async with Worker(app, url):
        await move_to(NOON + timedelta(days=1), clock, client)
        for _ in range(2):
            handles = await schedule.backfill(datetime(2029, 12, 28, 9, tzinfo=BERLIN), NOON + timedelta(days=1))
            assert [(await handle.result()).day for handle in handles] == [28, 31, 1, 2]
        assert (await (await schedule.trigger()).result()).hour == 13
    assert await client.count() == 5


async def test_a_call_keeps_its_arguments_and_options_and_a_new_cron_starts_afresh(app, client, url, clock):
    @app.workflow
    async def report(region: str):
        return region

    app.schedule("0 0 * * *", report("eu").options(queue="nightly", attributes={"by": "cron"}), catch_up="all")
    await clock.set(NOON)
    async with Worker(app, url):
        await move_to(NOON + timedelta(days=1), clock, client)
    info = await client.get("report@2030-01-02T00:00:00Z")
    assert (info.input, info.queue, info.attributes) == ({"region": "eu"}, "nightly", {"by": "cron"})
    await clock.skip(days=5)
    app.schedules.clear()
    app.schedule("0 1 * * *", report("eu"), catch_up="all")
    async with Worker(app, url):
        await move_to(NOON + timedelta(days=7), clock, client)
    assert await client.count() == 2


def test_bad_schedules_are_refused_where_they_are_declared(app, report):
    @app.workflow
    async def needs(region: str):
        pass

    app.schedule("* * * * *", report, name="taken")
    for options, complaint in [
        ({"cron": "61 * * * *"}, "bad minute"),
        ({"cron": "every day"}, "wrong number of fields"),
        ({"cron": "0 0 30 2 *"}, "isn't valid"),
        ({"cron": 5}, "must be a string"),
        ({"cron": "15 30 2 * * *", "timezone": "Europe/Berlin"}, "needs timezone='UTC'"),
        ({"timezone": "Europe/Berln"}, "Did you mean 'Europe/Berlin'"),
        ({"timezone": "../etc"}, "no time zone"),
        ({"catch_up": "lastest"}, "Did you mean 'latest'"),
        ({"workflow": needs}, r"schedule needs\(\.\.\.\)"),
        ({"workflow": "report"}, "takes a workflow"),
        ({"name": "taken"}, "already has a schedule"),
        ({"workflow": needs("eu").options(debounce=3)}, "needs a dedupe key"),
    ]:
        with pytest.raises(forkflow.ForkflowError, match=complaint):
            app.schedule(**{"cron": "0 0 * * *", "workflow": report} | options)


async def test_a_schedule_whose_key_is_missing_stops_neither_the_worker_nor_other_schedules(
    app, report, client, url, clock, monkeypatch
):
    await clock.set(NOON)
    monkeypatch.setenv("FORKFLOW_KEYS", key := forkflow.new_key())
    call = report(NOON).options(attributes={"token": forkflow.Secret("swordfish")})
    await client.create_schedule("locked", "@hourly", call)
    monkeypatch.setenv("FORKFLOW_KEYS", forkflow.new_key())
    app.schedule("@hourly", report)
    async with Worker(app, url):
        await move_to(NOON + timedelta(hours=1), clock, client)
        assert [await client.count(forkflow.Filter(id_prefix=name)) for name in ("locked", "report")] == [0, 1]
        monkeypatch.setenv("FORKFLOW_KEYS", key)
        await until(lambda: client.count(forkflow.Filter(id_prefix="locked")))
