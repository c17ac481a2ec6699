"""Limits, fairness, deduplication and debounce."""

import asyncio
from collections import Counter
from datetime import timedelta

import asyncpg
import pytest

import forkflow
from forkflow import Call, Filter, Limit, Rate
from forkflow.store.borrowed import Borrowed
from forkflow.store.queries.claim import Abilities, claim_gated
from forkflow_workers import Worker
from tests.support import ended, until, until_status


class Meter:
    def __init__(self, app):
        self.now, self.most, self.order, self.broken = Counter(), Counter(), [], False

        @app.step
        async def work(key):
            self.order.append(key)
            self.now.update([key, "all"])
            self.most |= self.now
            await asyncio.sleep(0.002)
            self.now.subtract([key, "all"])
            if self.broken:
                raise ValueError("down")

        @app.workflow(queue="q")
        async def flow(key):
            await work(key)

        self.flow = flow

    def calls(self, keys):
        return (self.flow(key).options(key=key) for key in keys)


@pytest.fixture
def meter(app):
    return Meter(app)


async def finish(handles):
    await asyncio.gather(*(handle.result(timeout=60) for handle in handles), return_exceptions=True)


async def started(client):
    """How many have started, once the workers have shown that they are claiming."""
    await (await client.start(Call("flow", key="probe"), queue="other")).result()
    return await client.count(Filter(queue="q", status=["RUNNING", "WAITING", "SUCCESS"]))


async def test_a_limit_holds_across_workers_and_for_forks(app, meter, client, url):
    app.queue("q", concurrency=2)
    meter.broken = True
    async with Worker(app, url), Worker(app, url):
        await finish(await client.start_many(meter.calls([None] * 150)))
        meter.broken = False
        assert (await (await client.fork_many(Filter(status="ERROR"))).finished()).succeeded == 150
    assert meter.most["all"] == 2


async def test_each_key_has_its_limit_and_its_order(app, meter, client, url):
    app.queue("q", concurrency=8, per_key=1)
    handles = await client.start_many(meter.calls(f"k{n % 70}" for n in range(350)))
    async with Worker(app, url), Worker(app, url):
        await finish(handles)
    assert 1 < meter.most.pop("all") <= 8
    assert set(meter.most.values()) == {1}
    starts = [info.started_at async for info in client.list(Filter(key="k3", status="SUCCESS"))]
    assert (len(starts), starts) == (5, sorted(starts))


@pytest.mark.parametrize("limits", [{}, {"per_key": 3}, {"concurrency": 1}])
async def test_a_lone_key_starts_within_a_few_claims_of_a_crowded_one(app, meter, client, url, limits):
    app.queue("q", **limits)
    await client.start_many(meter.calls(["crowd"] * 3000 + [None] * 1000))
    (lone,) = await client.start_many(meter.calls(["lone"]))
    async with Worker(app, url, concurrency=4):
        await lone.result()
    assert meter.order.index("lone") < 10


async def test_a_second_claim_gets_nothing_while_the_first_is_uncommitted_or_counted(app, meter, client, url, sql):
    await client.queue("q").update(concurrency=1)
    await sql.execute("""
        INSERT INTO forkflow.worker (expires_at, version, workflows, process, schema_version)
        VALUES (now(), '', '{}', '', 1)
    """)
    other = await asyncpg.connect(url, statement_cache_size=0)

    async def claim(connection):
        options = {"abilities": Abilities("v1", ["flow"], [], None), "worker": 1, "cursor": "", "bulk_limit": 1}
        store = Borrowed(lambda text, arguments: connection.fetch(text, *arguments), "forkflow")
        return len((await claim_gated(store, queue="q", limit=5, **options)).claims)

    await client.start(meter.flow("first"))
    async with sql.transaction():
        assert await claim(sql) == 1
        await client.start(meter.flow("urgent"), priority=9)
        assert await claim(other) == 0
    assert await claim(other) == 0
    await other.close()


@pytest.mark.parametrize("per_key", [False, True])
async def test_a_rate_holds_in_every_window(app, meter, client, url, clock, per_key):
    rate = Rate(4, per=timedelta(hours=1))
    app.queue("q", **{"per_key": Limit(rate=rate)} if per_key else {"rate": rate})
    step = 8 if per_key else 4
    await client.start_many(meter.calls("ab" * 20))
    async with Worker(app, url), Worker(app, url):
        for window in (1, 2, 3):
            await until(lambda n=window: len(meter.order) - meter.order.count("probe") >= n * step)
            await clock.skip(minutes=59)
            assert await started(client) == window * step
            await clock.skip(minutes=1)
    assert not per_key or abs(meter.order.count("a") - meter.order.count("b")) <= 4


async def test_a_waiting_workflow_takes_no_room_and_its_return_is_no_start(app, client, url):
    app.queue("q", concurrency=1, rate=Rate(2, per=3600))

    @app.workflow(queue="q")
    async def child():
        return "done"

    @app.workflow(queue="q")
    async def parent():
        return await child()

    async with Worker(app, url):
        assert await (await client.start(parent())).result(timeout=20) == "done"


async def test_a_queue_is_paused_and_changed_at_run_time_and_a_restart_keeps_that(app, meter, client, url):
    declared = app.queue("q", concurrency=1, rate=1000)
    queue = client.queue(declared)
    async with Worker(app, url):
        await queue.pause()
        handles = await client.start_many(meter.calls([None] * 60))
        assert await started(client) == 0
        await queue.update(concurrency=3, per_key=2)
    async with Worker(app, url):
        assert await queue.get() == forkflow.QueueInfo("q", True, 3, Rate(1000), Limit(2), ready=60)
        await queue.resume()
        await finish(handles)
    assert meter.most[None] == 3
    del app.queues["q"]
    app.queue("q", concurrency=5)
    async with Worker(app, url):
        assert await client.queues() == [forkflow.QueueInfo("q", concurrency=5)]


async def test_a_suspect_of_crashes_obeys_the_limits_too(app, meter, client, url, sql):
    await client.queue("q").pause()
    handle = await client.start(meter.flow("a"))
    await sql.execute("UPDATE forkflow.run SET crashes = 2")
    async with Worker(app, url):
        assert await started(client) == 0
        await client.queue("q").resume()
        await handle.result()


async def test_a_deduplication_key_is_held_while_its_workflow_is_live(app, client, url):
    @app.workflow
    async def sync(note):
        if await forkflow.receive("go") == "fail" and forkflow.current().workflow_id == "old":
            raise ValueError("down")

    old = await client.start(sync("first"), id="old", dedupe="account")
    again = await asyncio.gather(*(client.start(sync("again"), dedupe="account") for _ in range(10)))
    batch = await client.start_many(sync("batch").options(dedupe=key) for key in ("account", "other", "other"))
    assert {handle.id for handle in [*again, batch[0]]} == {"old"}
    assert batch[1].id == batch[2].id != "old"
    async with Worker(app, url):
        await old.send("go", "fail")
        await ended(old)
        newer = await client.start(sync("newer"), dedupe="account")
        await (await client.fork("old")).result()
        assert (await client.start(sync("joins"), dedupe="account")).id == newer.id != "old"


async def test_debounce_runs_once_with_the_last_input_after_a_quiet_spell(app, client, url, clock):
    @app.workflow
    async def index(revision):
        await forkflow.receive("finish")
        return revision

    async with Worker(app, url):
        ids = set()
        for revision in range(3):
            ids.add((await client.start(index(revision), dedupe="doc", debounce=3600)).id)
            await clock.skip(minutes=50)
        (id,) = ids
        assert (await client.get(id)).started_at is None
        await clock.skip(minutes=10)
        await until_status(client, id, "WAITING")
        assert (await client.start(index(3), dedupe="doc", debounce=3600)).id != id
        await client.send(id, "finish")
        assert await client.handle(id).result() == 2


def test_bad_limits_are_refused_where_they_are_declared(app):
    app.queue("taken")
    for options, complaint in [
        ({"name": "taken"}, "already has a queue"),
        ({"concurrency": 0}, "concurrency must be a whole number from 1"),
        ({"concurrency": 1.5}, "whole number"),
        ({"rate": "10/s"}, r"Rate\(100, per=60\)"),
        ({"rate": (10, 0)}, "period must be more than 0"),
        ({"rate": -1}, "count must be a whole number"),
        ({"per_key": "customer"}, "per_key is a concurrency"),
    ]:
        with pytest.raises(forkflow.ForkflowError, match=complaint):
            app.queue(**{"name": "q"} | options)
    assert app.queue("slow", rate=0.5).limit.rate == Rate(1, per=2)
