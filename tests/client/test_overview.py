"""What operators' tools read: pages, folded values, bounded counts, workers and activity."""

from datetime import timedelta
from decimal import Decimal

import pytest

import forkflow
from forkflow import Call, Change, Filter, Folded
from forkflow.store.migrations import schema_version
from forkflow_workers import Worker
from tests.support import ended, forever, until_status


async def ids(client, *filter, **options):
    return [info.id async for info in client.list(*filter, **options)]


async def test_pages_go_either_way_and_counts_stop_where_they_are_told(client):
    await client.start_many(Call("job", n=n).options(id=f"{n:03}", delay=n % 2 * 60) for n in range(70))
    every = [f"{n:03}" for n in range(70)]
    assert await ids(client, limit=45) == every[:45]
    assert await ids(client, after="044") == every[45:]
    assert await ids(client, newest_first=True) == every[::-1]
    assert await ids(client, Filter(status="pending"), newest_first=True, after="010", limit=3) == ["009", "008", "007"]
    assert [await client.count(at_most=most) for most in (5, 500)] == [5, 70]
    assert [(each.ready, each.waiting) for each in await client.queues()] == [(35, 35)]
    assert [(each.ready, each.waiting) for each in await client.queues(count_to=9)] == [(9, 9)]
    assert [lane.count for most in (None, 40) for lane in await client.stranded(count_to=most)] == [70, 40]
    with pytest.raises(forkflow.NotFound):
        await ids(client, after="nobody")
    with pytest.raises(forkflow.InvalidArgument, match="limit"):
        await ids(client, limit=0)


async def test_long_values_are_folded_and_still_compared_whole(client, app, url):
    endings = ["a", "same", "b", "same"]

    @app.step
    async def page():
        return "é" * 500 + endings.pop(0)

    @app.workflow
    async def book(title):
        return [len(await page()), len(await page()), await forkflow.now() and 0]

    async with Worker(app, url):
        source = await ended(await client.start(book("t" * 200)))
        fork = await ended(await client.fork(source.id, from_step=0))
    info = await client.get(fork.id, fold=12)
    assert (info.input, info.result) == (Folded('{"title":"tt', 212), [501, 504, 0])
    assert [step.result for step in await client.steps(fork.id, start=1, limit=1, fold=3)] == [Folded('"éé', 1006)]
    assert await client.count_steps(fork.id) == 3
    assert [each.change for each in await client.compare(fork.id, fold=3)][:2] == [Change.CHANGED, Change.SAME]
    assert [type(each.input) for each in await client.lineage(fork.id, fold=3)] == [Folded, Folded]


async def test_workers_and_their_activity_are_reported(client, app, url, clock):
    stay = app.step(forever)

    @app.workflow
    async def divide(by):
        return await stay() if by is None else 1 / by

    await clock.set((await client.activity())[-1].at + timedelta(minutes=1))
    async with Worker(app, url, queues="default", grace=0):
        for by in (0, 1, 2):
            await ended(await client.start(divide(by)))
        await clock.skip(minutes=2)
        await ended(await client.start(divide(0)))
        await until_status(client, (await client.start(divide(None))).id, "RUNNING")
        (worker,) = await client.workers()
        assert await client.count(Filter(status="RUNNING")) == 1
    assert (worker.version, worker.workflows, worker.queues, worker.running) == ("v1", ["divide"], ["default"], 1)
    assert await client.workers() == []
    assert [(each.succeeded, each.failed) for each in await client.activity(240)] == [(0, 0), (2, 1), (0, 0), (0, 1)]
    with pytest.raises(forkflow.InvalidArgument, match="whole minutes"):
        await client.activity(step=90)
    assert (await client.database()).schema_version == schema_version()


def test_values_have_a_public_spelling():
    assert forkflow.to_json({"total": Decimal("1.50")}) == '{"total":{"$decimal":"1.50"}}'
    assert forkflow.from_json('{"$tuple":[1]}') == (1,)
    for text in ("{", '{"$decimal":"x"}', '{"$dict":3}'):
        with pytest.raises(forkflow.InvalidArgument, match="isn't a value"):
            forkflow.from_json(text)


async def test_a_wait_is_timed_from_its_beginning(client, app, url, clock):
    @app.workflow
    async def nap():
        await forkflow.sleep(3600)

    async with Worker(app, url):
        handle = await client.start(nap())
        await until_status(client, handle.id, "WAITING")
        await clock.skip(hours=1)
        await handle.result()
    (step,) = await handle.steps()
    assert step.finished_at - step.started_at >= timedelta(hours=1)
