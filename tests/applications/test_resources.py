"""Lifespans and Inject. The annotations are postponed, as in many applications."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NewType

import pytest

import forkflow
from forkflow import INJECTED, DefinitionError, Inject, InvalidArgument
from forkflow_workers import Worker
from forkflow_workers.testing import Environment
from tests.support import dump_of, ended, until


class Gateway:
    def __init__(self, name="real"):
        self.name, self.token, self.is_open = name, "token-4711", True


Http = Inject[Gateway]
Backup = NewType("Backup", str)


@pytest.fixture
def opened(app):
    gateways = []

    @app.lifespan
    async def gateway() -> AsyncIterator[Gateway]:
        gateways.append(Gateway())
        yield gateways[-1]
        gateways[-1].is_open = False

    return gateways


async def test_each_kind_of_step_gets_the_resource_and_none_stores_it(app, opened, client, url, direct_url):
    @app.step
    def first(http: Inject[Gateway], a: int, *more: int) -> str:
        return f"{http.name} {a} {more}"

    @app.step
    async def outer(a: int, http: Http, b: int = 2) -> str:
        return f"{http.name} {a} {b} {first(a)}"

    @app.transaction
    async def book(connection, http: forkflow.Inject[Gateway], a: int) -> str:
        return f"{http.name} {await connection.fetchval('SELECT $1::int', a)}"

    @app.step(once=True)
    async def charge(a: int, *, http: Http = INJECTED) -> str:
        raise TimeoutError

    @charge.verify(delay=0)
    async def find(http: Http, a: int) -> str:
        return f"{http.name} found {a}"

    @app.workflow
    async def job() -> list[str]:
        return [await first(1, 2), await outer(3, 4), await outer(a=5), await book(6), await charge(7)]

    async with Worker(app, url):
        handle = await client.start(job())
        results = await handle.result()
    assert results == ["real 1 (2,)", "real 3 4 real 3 ()", "real 5 2 real 5 ()", "real 6", "real found 7"]
    assert [effect.arguments for effect in await client.effects(handle.id)] == [{"a": 6}, {"a": 7}]
    assert "token-4711" not in await dump_of(direct_url)
    assert [each.is_open for each in opened] == [False]


async def test_a_step_that_gains_a_resource_keeps_its_effect_across_a_cut(client, url):
    charges, old, new = [], forkflow.App("v1"), forkflow.App("v2")

    @old.step(once=True, name="charge")
    async def charge_with_global(amount: int) -> int:
        charges.append(amount)
        return amount

    @old.workflow(name="bill")
    async def broken() -> int:
        await charge_with_global(5)
        raise ValueError

    @new.lifespan
    async def gateway():
        yield Gateway()

    @new.step(once=True)
    async def charge(http: Http, amount: int) -> int:
        charges.append(amount)
        return amount

    @new.workflow
    async def bill() -> int:
        return await charge(5)

    async with Worker(old, url):
        failed = await ended(await client.start(broken()))
    async with Worker(new, url):
        assert await (await client.fork(failed.id, 0, "v2")).result() == 5
    assert charges == [5]


async def test_resources_build_on_each_other_and_close_in_reverse_after_the_last_step(app, opened, client, url):
    events, may_end = [], asyncio.Event()

    @app.lifespan
    @asynccontextmanager
    async def backup(http: Http) -> AsyncIterator[Backup]:
        yield Backup(f"behind {http.name}")
        events.append(("closed", http.is_open))

    @app.step
    async def slow(name: Inject[Backup]) -> None:
        events.append(name)
        await may_end.wait()
        events.append("ended")

    @app.workflow
    async def job() -> None:
        await slow()

    async with Worker(app, url) as worker:
        await client.start(job())
        await until(lambda: events)
        worker.stop()
        may_end.set()
    assert events == ["behind real", "ended", ("closed", True)]


@pytest.mark.parametrize("twice", [False, True])
async def test_a_missing_or_ambiguous_resource_is_refused_at_start_up(app, opened, client, url, twice):
    @app.lifespan
    async def another() -> AsyncIterator[Gateway]:
        yield Gateway()

    @app.step(once=True)
    async def charge() -> None: ...

    async def needs_gateway(http: Http) -> None: ...
    async def needs_backup(backup: Inject[Backup]) -> None: ...

    charge.verify(needs_gateway if twice else needs_backup)

    @app.workflow
    async def job() -> None: ...

    problem = "'gateway' and 'another' both" if twice else "'backup' of the verify function of 'charge' needs a Backup"
    with pytest.raises(DefinitionError, match=problem):
        await Worker(app, url).__aenter__()
    assert [each.is_open for each in opened] == [False]
    assert await client.workers() == []


async def test_a_test_substitutes_a_resource(app, opened, direct_url):
    @app.step
    async def ask(http: Http, n: int) -> str:
        return http.name

    @app.workflow
    async def job(n: int) -> str:
        return await ask(n)

    assert await ask(1, http=Gateway("passed")) == "passed"
    with app.substitute(Gateway, Gateway("fake")):
        assert await ask(1) == "fake"
        async with Environment(direct_url, app) as env:
            env.fail(ask, when=lambda n: n == 2)
            with app.substitute(Gateway, Gateway("inner")):
                assert await (await env.client.start(job(1))).result() == "inner"
            assert await (await env.client.start(job(1))).result() == "fake"
            assert (await ended(await env.client.start(job(2)))).error.type == "InjectedError"
    assert opened == []
    with pytest.raises(DefinitionError, match="Pass it by keyword"):
        await ask(1)


async def test_wrong_uses_are_refused(app, opened, client, url):
    @app.step
    async def ask(http: Http, **more) -> None: ...

    @app.workflow
    async def passes() -> None:
        await ask(http=Gateway())

    async def takes(http: Http) -> None: ...
    async def needs(name):
        yield

    with pytest.raises(DefinitionError, match="Give the parameter to a step"):
        app.workflow(takes)
    with pytest.raises(DefinitionError, match="yields its resource"):
        app.lifespan(takes)
    with pytest.raises(DefinitionError, match="only Inject"):
        app.lifespan(needs)
    with pytest.raises(DefinitionError, match="no parameter 'http'"):
        app.step(once_per="http", name="other")(takes)
    async with Worker(app, url):
        with pytest.raises(InvalidArgument, match="filled by the worker"):
            await (await client.start(passes())).result()
