"""Messages, published values and streams."""

import asyncio
from dataclasses import dataclass

import pytest

import forkflow
from forkflow_workers import Worker
from tests.proxy import proxy_to
from tests.support import ended, replay, until, until_status


@dataclass
class Approval:
    by: str


async def test_messages_arrive_in_order_once_each_and_by_topic(app, client, url, sql):
    @app.workflow
    async def flow():
        approval = await forkflow.receive("approval", type=Approval)
        return approval.by, [await forkflow.receive("numbers") for _ in range(250)]

    handle = await client.start(flow())
    for number in range(150):
        await client.send(handle.id, "numbers", number, key=f"n{number}")
    async with Worker(app, url):
        await until_status(client, handle.id, "WAITING")
        await handle.send("approval", Approval("me"))
        for number in range(100, 250):
            await client.send(handle.id, "numbers", number, key=f"n{number}")
        assert await handle.result() == ("me", list(range(250)))
    assert (await replay(client, sql, app, url, handle.id)).result == ("me", list(range(250)))


async def test_timeouts_and_none_are_told_apart_on_replay(app, client, url, sql, clock):
    @app.workflow
    async def flow():
        seen = []
        while len(seen) < 3:
            try:
                seen.append(await forkflow.receive("news", timeout=3600))
            except TimeoutError:
                seen.append("timeout")
        return seen

    async with Worker(app, url):
        handle = await client.start(flow())
        for count in (1, 2, 3):
            await until(lambda n=count: sql.fetchval("SELECT count(*) = $1 FROM forkflow.steps", n))
            await until_status(client, handle.id, "WAITING")
            await (clock.skip(hours=1) if count < 3 else handle.send("news", None))
        assert await handle.result() == ["timeout", "timeout", None]
    assert (await replay(client, sql, app, url, handle.id)).result == ["timeout", "timeout", None]


async def test_a_message_that_is_already_there_beats_a_timeout_of_zero(app, client, url):
    @app.workflow
    async def flow():
        await forkflow.receive("news", timeout=0)
        await forkflow.receive("news", timeout=0)

    handle = await client.start(flow())
    await handle.send("news")
    async with Worker(app, url):
        await ended(handle)
    assert [step.status for step in await handle.steps()] == ["SUCCESS", "ERROR"]


async def test_a_message_always_wakes_a_workflow_that_is_being_unloaded(app, client, url, monkeypatch):
    monkeypatch.setattr("forkflow.replay.waits._LINGER_SECONDS", 0.002)

    @app.workflow
    async def flow():
        return [await forkflow.receive("news") for _ in range(3)]

    async def play(offset):
        handle = await client.start(flow())
        for number in range(3):
            await asyncio.sleep(offset)
            await handle.send("news", number)
        return await handle.result(timeout=20)

    async with Worker(app, url), Worker(app, url):
        for wave in range(5):
            assert await asyncio.gather(*(play((n * 5 + wave) / 2000) for n in range(20))) == [[0, 1, 2]] * 20


async def test_a_receive_that_is_cancelled_loses_no_message(app, client, url, sql):
    @app.workflow
    async def flow():
        seen = []
        while len(seen) < 30:
            races = [asyncio.create_task(forkflow.receive(topic)) for topic in "ab"]
            done, pending = await asyncio.wait(races, return_when=asyncio.FIRST_COMPLETED)
            seen += [task.result() for task in done]
            for task in pending:
                task.cancel()
        return seen

    handle = await client.start(flow())
    for number in range(15):
        await handle.send("a", f"a{number:02}")
        await handle.send("b", f"b{number:02}")
        if number == 7:
            async with Worker(app, url):
                await until_status(client, handle.id, "WAITING")
    async with Worker(app, url):
        seen = await handle.result(timeout=20)
    assert sorted(seen, key=lambda text: text[0]) == [f"{topic}{number:02}" for topic in "ab" for number in range(15)]
    assert (await replay(client, sql, app, url, handle.id)).result == seen


async def test_a_fork_has_the_state_at_its_cut_and_gets_the_messages_after_it(app, client, url):
    broken = True

    @app.step
    async def middle():
        await forkflow.emit("log", "middle")

    @app.step
    async def last():
        if broken:
            raise ValueError("down")

    @app.workflow
    async def flow():
        seen = [await forkflow.receive("in")]
        await forkflow.publish("stage", "early")
        await forkflow.emit("log", "early")
        await middle()
        seen.append(await forkflow.receive("in"))
        await forkflow.publish("stage", "late")
        await forkflow.emit("log", "late")
        await last()
        return [*seen, await forkflow.receive("in"), await forkflow.receive("in")]

    source = await client.start(flow())
    for text in ("before", "after", "unread"):
        await source.send("in", text)
    async with Worker(app, url):
        assert [item async for item in source.stream("log")] == ["early", "middle", "late"]
    broken = False
    branch = await client.fork(source.id, "middle", branch=True)
    fork = await client.fork(source.id, "middle")
    assert (await source.value("stage"), await fork.value("stage")) == ("late", "early")
    assert await anext(fork.stream("log")) == "early"
    async with Worker(app, url):
        await until_status(client, fork.id, "WAITING")
        await client.send(source.id, "in", "to the old id")
        assert await fork.result() == ["before", "after", "unread", "to the old id"]
        await until_status(client, branch.id, "WAITING")
    assert [item async for item in fork.stream("log")] == ["early", "middle", "late"]
    assert await branch.value("stage") == "early"


async def test_a_value_is_waited_for_until_the_timeout_or_the_end(app, client, url):
    @app.workflow
    async def flow():
        await forkflow.publish("answer", await forkflow.receive("question"))

    async with Worker(app, url):
        handle = await client.start(flow())
        with pytest.raises(TimeoutError, match="hasn't published 'answer' yet"):
            await handle.value("answer", timeout=0.05)
        waiting = asyncio.create_task(handle.value("answer"))
        await handle.send("question", (4, 2))
        assert await waiting == (4, 2)
        with pytest.raises(forkflow.NotFound, match="ended without publishing 'other'"):
            await handle.value("other")
        assert await handle.value("other", default=None) is None


async def test_a_workflows_send_arrives_once_through_a_lost_reply_and_a_fork(app, client, url, sql):
    @app.workflow
    async def sender(to):
        await forkflow.send(to, "news", "lose-this")

    await client.start(forkflow.Call("reader"), id="reader")
    async with proxy_to(url) as proxy, Worker(app, proxy.url):
        await (await client.start(sender("reader"), id="a")).result()
        await (await client.fork("a", 0)).result()
        await (await client.fork("a", 0, branch=True, rerun="send")).result()
        assert await sql.fetchval("SELECT count(*) FROM forkflow.message") == 1
        proxy.lose_reply_to(b"lose-this")
        await (await client.start(sender("reader"))).result()
        with pytest.raises(forkflow.NotFound, match="'nobody'"):
            await (await client.start(sender("nobody"))).result()
    assert (await sql.fetchval("SELECT count(*) FROM forkflow.message"), proxy.replies_lost) == (2, 1)


async def test_a_workflows_send_says_whether_its_target_has_ended_and_replays_the_same(app, client, url, sql):
    @app.workflow
    async def sender():
        return [await forkflow.send(to, "news") for to in ("open", "ended")]

    for id in ("open", "ended"):
        await client.start(forkflow.Call("reader"), id=id)
    await client.cancel("ended")
    async with Worker(app, url):
        assert await (await client.start(sender(), id="a")).result() == [True, False]
    await client.cancel("open")
    assert (await replay(client, sql, app, url, "a")).result == [True, False]
    await sql.execute("UPDATE forkflow.checkpoint SET value = 'null' WHERE kind = 'send'")  # as in format 1
    assert (await replay(client, sql, app, url, "a")).result == [None, None]


async def test_a_message_that_commits_late_is_not_skipped(app, client, url, sql):
    @app.workflow
    async def flow():
        await forkflow.publish("first", await forkflow.receive("in"))
        return await forkflow.receive("in")

    async with Worker(app, url):
        handle = await client.start(flow())
        async with sql.transaction():
            await client.send(handle.id, "in", "slow", connection=sql)
            await client.send(handle.id, "in", "quick")
            assert await handle.value("first") == "quick"
        assert await handle.result() == "slow"


async def test_a_message_of_the_wrong_type_is_an_error_that_the_workflow_can_handle(app, client, url):
    @app.workflow
    async def flow():
        try:
            await forkflow.receive("approval", type=Approval)
        except forkflow.UnloadableValue as error:
            return str(error), (await forkflow.receive("approval", type=Approval)).by

    async with Worker(app, url):
        handle = await client.start(flow())
        await handle.send("approval", {"buy": "me"})
        await handle.send("approval", {"by": "me"})
        complaint, by = await handle.result()
    assert ("message.by is missing" in complaint, by) == (True, "me")


async def test_more_receivers_than_a_page_of_messages_are_all_served(app, client, url, sql):
    @app.workflow
    async def flow():
        return await asyncio.gather(*(forkflow.receive("in") for _ in range(300)))

    async with Worker(app, url):
        handle = await client.start(flow())
        await until_status(client, handle.id, "WAITING")
        async with sql.transaction():
            for number in range(300):
                await client.send(handle.id, "in", number, connection=sql)
        assert sorted(await handle.result(timeout=20)) == list(range(300))


async def test_a_message_sent_after_the_deadline_goes_to_the_next_receive(app, client, url, clock):
    @app.workflow
    async def flow():
        with pytest.raises(TimeoutError):
            await forkflow.receive("in", timeout=3600)
        return await forkflow.receive("in")

    async with Worker(app, url):
        handle = await client.start(flow())
        await until_status(client, handle.id, "WAITING")
    await clock.skip(days=2)
    await handle.send("in", "late")
    async with Worker(app, url):
        assert await handle.result() == "late"


async def test_a_fork_repeats_no_message_to_a_child_and_may_pass_its_own_id(app, client, url):
    @app.workflow
    async def consumer(reply_to):
        jobs = []
        while (job := await forkflow.receive("jobs")) != "end":
            jobs.append(job)
        return jobs

    @app.workflow
    async def producer(jobs):
        child = await forkflow.spawn(consumer(forkflow.current().workflow_id))
        for job in jobs:
            await forkflow.send(child.id, "jobs", job)
        await forkflow.publish("child", child.id)
        return await child.result()

    async with Worker(app, url):
        source = await client.start(producer(["a", "b"]))
        child = await source.value("child")
        moved = await client.fork(source.id, cancel=True)
        await until_status(client, moved.id, "WAITING")
        fork = await client.fork(moved.id, 0, input={"jobs": ["b", "a", "new"]}, cancel=True)
        await fork.value("child")
        await client.send(child, "jobs", "end")
        assert await fork.result() == ["a", "b", "new"]


async def test_send_starts_its_recipient_once_and_says_when_it_has_ended(app, client, url):
    @app.workflow
    async def cart(owner: str) -> list[int]:
        return sorted([await forkflow.receive("add") for _ in range(3)])

    sent = await asyncio.gather(*(client.send("c", "add", n, key=str(n), start=cart(f"o{n}")) for n in range(3)))
    assert sent == [True] * 3
    await client.send("c", "note", "gift")
    assert len(await client.unread("c")) == 4
    async with Worker(app, url):
        assert await client.handle("c").result() == [0, 1, 2]
    assert await client.send("c", "add", 9, start=cart("late")) is False
    assert await client.send("c", "add", 0, key="0") is True  # a repeat of one that was delivered
    assert [(each.topic, each.value) for each in await client.unread("c")] == [("note", "gift")]
    with pytest.raises(forkflow.IdConflict):
        await client.send("c", "add", start=forkflow.Call("other"))
    with pytest.raises(forkflow.InvalidArgument, match="no other id"):
        await client.send("d", "add", start=cart("x").options(id="e"))


async def test_a_start_with_a_message_rolls_back_with_its_transaction(client, sql):
    transaction = sql.transaction()
    await transaction.start()
    assert await client.send("c", "add", start=forkflow.Call("cart"), connection=sql)
    await transaction.rollback()
    assert await client.count() == 0
