"""Attributes and the key: in current(), in children and in logs, and changing them."""

import pytest
from pydantic import SecretStr

import forkflow
from forkflow import Filter, current
from forkflow_workers import Worker
from tests.support import ended, until_status


async def test_children_inherit_attributes_and_logs_carry_them(app, client, url, monkeypatch):
    monkeypatch.setenv("FORKFLOW_KEYS", forkflow.new_key())
    logged = []

    @app.step
    def look():
        logged.append(forkflow.log_context()["attributes"])
        return current().key, current().attributes["tenant"]

    @app.workflow
    async def child():
        return await look(), current().attributes["plan"]

    @app.workflow
    async def parent():
        return await look(), await child().options(id="c", attributes={"plan": "free"})

    async with Worker(app, url):
        attributes = {"tenant": "acme", "plan": "pro", "token": SecretStr("swordfish")}
        handle = await client.start(parent(), id="p", key="k1", attributes=attributes)
        assert await handle.result() == (("k1", "acme"), ((None, "acme"), "free"))
    assert [info.id async for info in client.list(Filter(attributes={"tenant": "acme"}))] == ["p", "c"]
    assert [(each["plan"], type(each["token"])) for each in logged] == [
        ("pro", forkflow.Masked),
        ("free", forkflow.Masked),
    ]


async def test_changes_are_found_by_filters_and_break_no_replay(app, client, url, tmp_path):
    seen, is_broken = [], True

    @app.step
    async def note(of_workflow, key):
        seen.append((of_workflow, dict(current().attributes)))
        await forkflow.set_attributes({"steps": len(seen)})

    @app.step
    async def ship():
        if is_broken:
            raise ConnectionError

    @app.workflow
    async def order():
        await note(dict(current().attributes), current().key)
        await forkflow.set_attributes({"stage": "paid", "new": ...})
        await forkflow.receive("go")
        await note(dict(current().attributes), current().key)
        await ship()
        return dict(current().attributes)

    handle = await client.start(order(), id="o", key="k", attributes={"new": True})
    await client.set_attributes("o", {"early": 1})
    async with Worker(app, url):
        await until_status(client, "o", "WAITING")
    assert await client.count(Filter(attributes={"stage": "paid", "steps": 1})) == 1
    await client.set_attributes("o", {"early": ..., "late": 2})
    await handle.send("go")
    async with Worker(app, url):
        assert (await ended(handle)).error.type == "ConnectionError"
        await client.export(Filter(), tmp_path / "histories")
        assert not (await forkflow.check_replay(app, tmp_path / "histories")).problems
        assert not (await client.plan_fork("o")).problems
        is_broken = False
        fork = await client.fork("o")
        assert await fork.result() == {"early": 1, "stage": "paid"}
    assert seen == [
        ({"new": True, "early": 1}, {"new": True, "early": 1}),
        ({"early": 1, "stage": "paid"}, {"steps": 1, "stage": "paid", "late": 2}),
    ]
    await client.set_attributes("o", {"ticket": 7})
    assert (await fork.get()).attributes == {"steps": 2, "stage": "paid", "late": 2, "ticket": 7}


async def test_a_forked_child_replays_although_its_parents_attributes_have_changed(app, client, url):
    is_broken = True

    @app.step
    async def note(tier):
        return tier

    @app.workflow
    async def child():
        tier = await note(current().attributes["tier"])
        if is_broken:
            raise ConnectionError
        return tier

    @app.workflow
    async def parent():
        return await child()

    async with Worker(app, url):
        await ended(await client.start(parent(), id="p", attributes={"tier": 1}))
        await client.set_attributes("p", {"tier": 2})
        is_broken = False
        assert await (await client.fork("p")).result() == 1


async def test_a_fresh_history_begins_with_the_latest_attributes(app, client, url):
    @app.workflow
    async def count():
        if (n := current().attributes.get("n", 0)) == 2:
            return n
        await forkflow.set_attributes({"n": n + 1})
        return await forkflow.continue_as(count())

    async with Worker(app, url):
        assert await (await client.start(count())).result(timeout=30) == 2


def in_another_process():
    with pytest.raises(forkflow.ForkflowError, match="process=True"):
        forkflow.set_attributes({"a": 1})
    return current().key, forkflow.log_context()["attributes"]


async def test_a_step_in_another_process_reads_them(app, client, url):
    look = app.step(process=True)(in_another_process)

    @app.workflow
    async def job():
        return await look()

    async with Worker(app, url):
        assert await (await client.start(job(), key="k", attributes={"a": 2})).result() == ("k", {"a": 2})


async def test_bad_changes_are_refused(client):
    with pytest.raises(forkflow.NotFound):
        await client.set_attributes("nobody", {"a": 1})
    for changes in (None, {1: 2}):
        with pytest.raises(forkflow.InvalidArgument, match="string keys"):
            await client.set_attributes("nobody", changes)
    with pytest.raises(forkflow.ForkflowError, match=r"client\.set_attributes"):
        forkflow.set_attributes({"a": 1})
