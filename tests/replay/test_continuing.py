"""continue_as gives a workflow a fresh history under the same id."""

import asyncio

import pytest

import forkflow
from forkflow import Filter
from forkflow_workers import Worker
from tests.support import OUR_BACKENDS, ended, stall, until, until_status, until_waiting_for_lock


@pytest.fixture
def keys():
    return []


@pytest.fixture
def broken():
    return set()


@pytest.fixture
def counter(app, keys, broken):
    @app.step(once=True)
    async def ping() -> None:
        keys.append(forkflow.current().idempotency_key)

    @app.step(once_per="customer")
    async def welcome(customer: int) -> str:
        keys.append("welcome")
        return "hello"

    @app.step
    async def check(total: int) -> None:
        if total in broken:
            raise ValueError("broken")

    @app.workflow
    async def child() -> None:
        await ping()

    @app.workflow
    async def counter(total: int) -> int:
        await forkflow.emit("totals", total)
        if (number := await forkflow.receive("add")) is None:
            return total
        assert await welcome(7) == "hello"
        await ping()
        await child()
        await check(total)
        return await forkflow.continue_as(counter(total + number))

    return counter


async def test_results_messages_and_streams_follow_and_nothing_collides(app, client, url, counter, keys):
    handle = await client.start(counter(0), id="c")
    for number in (1, 2, 3, None):
        await handle.send("add", number, key=f"k{number}")
    async with Worker(app, url):
        assert [total async for total in handle.stream("totals")] == [0, 1, 3, 6]
        assert await handle.result() == 6
    assert len(keys) == len(set(keys)) == 7
    assert await client.count(Filter(parent="c")) == 3
    assert ((await handle.get()).continued, len(await handle.steps())) == (3, 2)
    assert await client.unread("c") == []
    assert (await client.start(counter(0), id="c")).id == "c"


@pytest.mark.parametrize("from_step", [None, 0])
async def test_a_fork_repeats_no_effect_and_continues_too(app, client, url, tmp_path, counter, keys, broken, from_step):
    broken.add(1)
    async with Worker(app, url):
        handle = await client.start(counter(0))
        for number in (1, 2, 3, None):
            await handle.send("add", number)
        assert (await ended(handle)).failed_step == "check"
        broken.clear()
        fork = await client.fork(handle.id, from_step)
        assert await fork.result() == 6
        again = await client.fork(fork.id, 0)
        assert [[total async for total in each.stream("totals")] for each in (fork, again)] == [[0, 1, 3, 6]] * 2
    assert len(keys) == len(set(keys)) == 7
    await client.export(Filter(), tmp_path / "histories")
    assert await forkflow.check_replay(app, tmp_path / "histories")


async def test_retention_deletes_earlier_histories_and_once_per_still_holds(
    app, client, url, sql, clock, counter, keys
):
    app.retention(10)
    async with Worker(app, url):
        handle = await client.start(counter(0))
        for number in (1, 2):
            await handle.send("add", number)
        await until(lambda: sql.fetchval("SELECT true FROM forkflow.run WHERE continued = 2 AND status = 'WAITING'"))
        await clock.skip(minutes=1)
        own = "SELECT count(*) = 3 FROM forkflow.checkpoint WHERE run = 1"  # the present two, and welcome's result
        await until(lambda: sql.fetchval(own))
        assert await sql.fetchval("SELECT count(*) FROM forkflow.message") == 0
        await until(lambda: sql.fetchval("SELECT count(*) = 1 FROM forkflow.run"))
        assert [effect.step for effect in await client.effects(handle.id)] == ["welcome"]
        assert await sql.fetchval("SELECT count(*) FROM forkflow.checkpoint") == 3
        for number in (3, None):
            await handle.send("add", number)
        assert await handle.result() == 6
    assert len(keys) == len(set(keys)) == 7


async def test_cancellation_follows_and_continuing_runs_no_clean_up(app, client, url):
    tidied = []

    @app.step
    async def tidy(round: int) -> None:
        tidied.append(round)

    @app.workflow
    async def sleeper() -> None:
        await forkflow.sleep(3600)

    @app.workflow
    async def poller(round: int) -> None:
        try:
            if round == 0:
                await forkflow.spawn(sleeper().options(id="early"))
            await forkflow.sleep(3600 if round == 3 else 0)
            await forkflow.continue_as(poller(round + 1))
        finally:
            await tidy(round)

    async with Worker(app, url):
        handle = await client.start(poller(0))
        await until_status(client, handle.id, "WAITING")
        await handle.cancel()
        infos = await asyncio.gather(ended(handle), ended(client.handle("early")))
    assert ([info.status for info in infos], tidied) == (["CANCELLED"] * 2, [3])


async def test_a_branch_keeps_its_history_and_options_are_refused(app, client, url):
    @app.workflow(timeout=3600)
    async def flow(round: int) -> None:
        await forkflow.receive("go")
        await forkflow.continue_as(flow(1) if round == 0 else flow(2).options(id="other"))

    async with Worker(app, url):
        handle = await client.start(flow(0))
        await until_status(client, handle.id, "WAITING")
        branch = await client.fork(handle.id, branch=True)
        await handle.send("go")
        await handle.send("go")
        assert (await ended(handle)).error.type == "InvalidArgument"
    assert ((await branch.get()).input, len(await branch.steps())) == ({"round": 0}, 1)


async def test_a_parent_gets_the_last_result_of_a_child_that_continues(app, client, url):
    @app.workflow
    async def countdown(left: int) -> str:
        return await forkflow.continue_as(countdown(left - 1)) if left else "done"

    @app.workflow
    async def parent() -> str:
        return await countdown(3)

    async with Worker(app, url):
        assert await (await client.start(parent())).result() == "done"


async def test_retention_keeps_the_earlier_children_that_still_matter(app, client, url, sql, clock, keys):
    @app.step(once_per="customer")
    async def welcome(customer: int) -> None:
        keys.append("welcome")

    @app.workflow
    async def child(kind: str) -> str:
        if kind == "parent":
            await forkflow.spawn(child("live").options(id="grandchild"))
        elif kind == "failed":
            raise ValueError
        elif kind == "once_per":
            await welcome(7)
        elif kind == "live":
            await forkflow.receive("never")
        return kind

    kinds = ["parent", "failed", "once_per", "live", "joined", "plain"]

    @app.workflow
    async def endless(is_first: bool) -> str:
        if is_first:
            for kind in kinds:
                await forkflow.spawn(child(kind).options(id=kind))
            await forkflow.receive("go")
            await forkflow.continue_as(endless(False))
        joined = await forkflow.spawn(child("joined").options(id="joined"))
        await forkflow.receive("go")
        await welcome(7)
        return await joined.result()

    app.retention(3600)
    async with Worker(app, url):
        handle = await client.start(endless(True), id="endless")
        await until(lambda: sql.fetchval("SELECT count(finished_at) = 5 FROM forkflow.run"))
        await handle.send("go")
        await until(lambda: sql.fetchval("SELECT true FROM forkflow.run WHERE continued = 1 AND status = 'WAITING'"))
    await clock.skip(hours=2)
    async with Worker(app, url):
        await until(lambda: sql.fetchval("SELECT count(*) = 0 FROM forkflow.run WHERE id = 'plain'"))
        assert {info.id async for info in client.list(Filter())} == {"endless", "grandchild", *kinds[:-1]}
        await handle.send("go")
        assert await handle.result() == "joined"
    assert keys == ["welcome"]


async def test_a_branch_made_as_its_source_continues_keeps_the_input_of_its_history(app, client, url, sql):
    @app.workflow
    async def flow(round: int) -> None:
        await forkflow.receive("go")
        if not round:
            await forkflow.continue_as(flow(1))

    async with Worker(app, url):
        await stall(sql, "UPDATE OF continued", "run")
        handle = await client.start(flow(0))
        await handle.send("go")
        await until_waiting_for_lock(sql)
        branching = asyncio.create_task(client.fork(handle.id, branch=True))
        await until(
            lambda: (
                branching.done() or sql.fetchval(f"SELECT count(*) >= 2 {OUR_BACKENDS} AND wait_event_type = 'Lock'")
            )
        )
        await sql.execute("SELECT pg_advisory_unlock_all()")
        branch = await branching
        await until(lambda: sql.fetchval("SELECT count(*) = 2 FROM forkflow.run WHERE status = 'WAITING'"))
        assert ((await branch.get()).input, len(await branch.steps())) == ({"round": 1}, 1)


@pytest.mark.parametrize("first", [3, 4])
async def test_a_child_that_has_continued_and_is_spawned_anew_repeats_no_effect(app, client, url, keys, first):
    @app.step(once=True)
    async def charge(month: int) -> None:
        keys.append(month)

    @app.workflow
    async def monthly(left: int) -> None:
        await charge(left)
        if left > 1:
            await forkflow.continue_as(monthly(left - 1))

    @app.workflow
    async def parent(months: int) -> None:
        await monthly(months)

    async with Worker(app, url):
        await (handle := await client.start(parent(3))).result()
        info = await ended(await client.fork(handle.id, 0, input={"months": first}))
    assert (info.error and info.error.type, keys) == (None if first == 3 else "ForkRefused", [3, 2, 1])


async def test_continuing_as_a_workflow_whose_dedupe_key_is_held_goes_on_without_it(app, client, url):
    @app.workflow
    async def paid(waits: bool) -> str:
        return await forkflow.receive("never") if waits else "done"

    @app.workflow
    async def trial() -> str:
        await forkflow.continue_as(paid(False))

    holder = await client.start(paid(True), dedupe="ann")
    async with Worker(app, url):
        assert await (await client.start(trial(), dedupe="ann")).result(timeout=30) == "done"
    assert (await client.start(paid(True), dedupe="ann")).id == holder.id
