"""A database that format 1 left behind migrates, reads as it did, and finishes as it would have."""

from collections import Counter

import asyncpg
import pytest

import forkflow
from forkflow_workers import Worker
from tests.migration.format1 import DUMP, EXPECTED, HISTORIES
from tests.migration.format1.app import ONCE_STEPS, app, provider
from tests.migration.format1.finishing import DUMPED_AT, finish
from tests.migration.format1.reading import load_tables, read_api, read_bookings, read_views
from tests.support import Clock, ended

OLD = load_tables(EXPECTED.read_text("utf-8"))
REPEATED_ON_PURPOSE = {"repeat-failed", "repeat-not-started"}


@pytest.fixture
async def sql(empty_url):
    connection = await asyncpg.connect(empty_url, statement_cache_size=0)
    await connection.execute(DUMP.read_text("utf-8"))
    await forkflow.migrate(empty_url)
    await Clock(connection).set(DUMPED_AT)
    provider.reset()
    yield connection
    connection.terminate()


@pytest.fixture
async def client(empty_url, sql):
    async with forkflow.connect(empty_url, migrate=False) as client:
        yield client


def trimmed(new, old):
    """Without the fields and options that format 1 didn't have."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {name: trimmed(new[name], old[name]) for name in old if name in new}
    if isinstance(new, list) and isinstance(old, list):
        return [*map(trimmed, new, old), *new[len(old) :]]
    return new


def assert_as_before(tables, before=OLD):
    for name, rows in tables.items():
        assert trimmed(rows, before[name]) == before[name], name


def once_effects(requests):
    return [each for each in requests if each["step"] in ONCE_STEPS and each["took_effect"]]


def new_requests():
    return [each._asdict() for each in provider.log]


def comparable(tables):
    """Format 1 listed a handled child as a failure, and didn't list a workflow that was cancelled during an effect."""
    changed = {"failed_step": None}
    tables = {
        name: [row | changed if row.get("id") == "cancelled-in-once" else row for row in rows]
        if isinstance(rows, list)
        else rows
        for name, rows in tables.items()
    }
    if "failures" in tables:
        tables["failures"] = [
            group
            for group in tables["failures"]
            if group["workflow"] != "hopeless" and group["sample_ids"] != ["cancelled-in-once"]
        ]
    return tables


async def fork_from_the_start(client, ids):
    """Fork each from step 0, and check that it ends as its source did, with every `once` success inherited."""
    # A call that succeeded after a handled error might have undone something, so the fork has to accept it.
    forks = [await client.fork(id, from_step=0, discard=["charge"]) for id in ids]
    for id, fork in zip(ids, forks, strict=True):
        info = await ended(fork)
        assert (info.status, repr(info.result)) == ("SUCCESS", repr((await client.get(id)).result)), id
        assert not [step for step in await fork.steps() if step.once and not step.inherited], id


async def test_the_api_reports_what_it_did(client):
    assert_as_before(comparable(await read_api(client)), comparable(OLD))


async def test_a_handled_child_is_no_failure_and_a_cancelled_effect_is_one(client):
    groups = await client.failures()
    assert "hopeless" not in {group.workflow for group in groups}
    assert ("OutcomeUnknown", ["cancelled-in-once"]) in [(group.error, group.sample_ids) for group in groups]


async def test_the_views_show_what_they_did(sql):
    assert_as_before(comparable(await read_views(sql)))


async def test_exported_histories_replay():
    provider.reset()
    report = await forkflow.check_replay(app, HISTORIES)
    assert report, str(report)
    assert (report.replayed, provider.log) == (len(OLD["get"]), [])


async def test_histories_exported_after_migrating_replay(client, tmp_path):
    assert await client.export(forkflow.Filter(), tmp_path / "histories") == len(OLD["get"])
    report = await forkflow.check_replay(app, tmp_path / "histories")
    assert report, str(report)


async def test_every_workflow_finishes_with_the_same_keys_and_no_effect_twice(empty_url, client, sql):
    tables = await finish(empty_url, client, sql, Clock(sql), OLD["requests"])

    effects = once_effects(OLD["requests"] + new_requests())
    times = Counter((each["step"], each["subject"]) for each in effects)
    assert {subject: count for (_, subject), count in times.items() if count > 1} == dict.fromkeys(
        REPEATED_ON_PURPOSE, 2
    )
    assert len({each["key"] for each in effects}) == len(effects)
    assert_as_before(tables)

    # These lineages now hold successes from before the migration and from after it.
    provider.reset()
    finished = forkflow.Filter(workflow=["bill", "batch", "pay", "parallel", "family"], status="SUCCESS")
    ids = [info.id async for info in client.list(finished) if not (info.forked_to or info.parent)]
    async with Worker(app, empty_url):
        await fork_from_the_start(client, ids)
    assert not once_effects(new_requests())


async def test_forking_the_old_successes_from_the_start_repeats_no_effect(empty_url, client, sql):
    ids = [row["id"] for row in OLD["get"] if row["status"] == "SUCCESS" and not (row["forked_to"] or row["parent"])]
    await client.queue("limited").resume()
    async with Worker(app, empty_url):
        await fork_from_the_start(client, ids)

    # The worker also ran what was pending, which has other subjects.
    keys = {(each["step"], each["subject"]): each["key"] for each in OLD["requests"] if each["took_effect"]}
    again = [each for each in new_requests() if (each["step"], each["subject"]) in keys]
    assert {each["subject"] for each in once_effects(again)} <= {"repeat-not-started"}
    prepared = [each for each in again if each["step"] == "prepare"]
    assert prepared
    assert [each["key"] for each in prepared] == [keys["prepare", each["subject"]] for each in prepared]
    assert await read_bookings(sql) == OLD["bookings"]
