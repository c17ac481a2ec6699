"""Arguments that format 1 left out of its digests change no key that it may have used, and count in all others."""

from pathlib import Path

import asyncpg
import pytest

import forkflow
from forkflow_workers import Worker
from tests.migration.flight import app, book, calls
from tests.migration.format1 import DUMP
from tests.support import Clock

FIRST_TRY = ("flaky", "8cf27dc9-c6e7-449c-8d9b-3506c1947a58")


@pytest.fixture(autouse=True)
def no_calls():
    calls.clear()


async def test_a_workflow_in_flight_repeats_no_effect_and_keeps_its_key(empty_url):
    sql = await asyncpg.connect(empty_url, statement_cache_size=0)
    await sql.execute(DUMP.read_text("utf-8"))
    await sql.execute(Path(__file__).with_name("flight.sql").read_text())
    await forkflow.migrate(empty_url)
    await Clock(sql).set(await sql.fetchval("SELECT wake_at + '1 minute' FROM forkflow.run WHERE id = 'flight'"))
    await sql.close()
    async with forkflow.connect(empty_url) as client, Worker(app, empty_url):
        assert await client.handle("flight").result(timeout=20) == "done"
        # This call has no record, as when a crash cut it off.
        await (await client.fork("flight", from_step="flaky")).result(timeout=20)
    assert calls == [FIRST_TRY, FIRST_TRY]


async def test_in_a_new_workflow_the_key_follows_every_argument(client, url, monkeypatch):
    monkeypatch.setenv("FORKFLOW_KEYS", forkflow.new_key())  # or the charge's secret couldn't be compared
    async with Worker(app, url):
        await (handle := await client.start(book(2))).result(timeout=20)
        await (await client.fork(handle.id, from_step="flaky", input={"cents": 3})).result(timeout=20)
    assert len({key for step, key in calls if step == "flaky"}) == 2
