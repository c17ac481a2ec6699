"""app.use: what middleware sees, and what it can't do."""

import asyncio
from contextlib import suppress
from contextvars import ContextVar

import pytest

import forkflow
from forkflow import Filter, Middleware, Retry
from forkflow_workers import Worker
from forkflow_workers.testing import Environment
from tests.support import ended, forever, replay, until

tenant = ContextVar("tenant", default=None)


class Log(Middleware):
    def __init__(self, name, lines):
        self.name, self.lines = name, lines

    def around(self, what):
        self.lines.append(f"{self.name}> {what}")
        try:
            yield
        except Exception as error:
            self.lines.append(f"{self.name}< {type(error).__name__}")
            raise
        self.lines.append(f"{self.name}< ok")

    def workflow(self, running):
        yield from self.around(running.workflow)

    def step(self, attempt):
        yield from self.around(f"{attempt.step} {attempt.number}{'?' * attempt.is_verifying}")


async def test_it_wraps_what_really_runs_with_the_first_outermost(app, client, url, sql):
    lines = []
    app.use(Log("a", lines))
    app.use(Log("b", lines))

    @app.step(once=True)
    def charge():
        raise TimeoutError

    @charge.verify(delay=0)
    def find():
        return 1

    @app.workflow
    async def bill():
        raise LookupError(await charge())

    async with Worker(app, url):
        await ended(await client.start(bill(), id="b"))
    end = ["b< LookupError", "a< LookupError"]
    assert lines == [
        *["a> bill", "b> bill"],
        *["a> charge 1", "b> charge 1", "b< TimeoutError", "a< TimeoutError"],
        *["a> charge 1?", "b> charge 1?", "b< ok", "a< ok"],
        *end,
    ]
    lines.clear()
    await replay(client, sql, app, url, "b")
    assert lines == ["a> bill", "b> bill", *end]


async def test_a_tenant_travels_from_every_kind_of_start_to_the_steps(app, direct_url):
    starts = []

    class Tenants(Middleware):
        def start(self, starting):
            starts.append((starting.workflow, starting.parent))
            starting.attributes.setdefault("tenant", tenant.get() or "nobody")
            yield

        def workflow(self, running):
            token = tenant.set(running.attributes["tenant"])
            yield
            tenant.reset(token)

    app.use(Tenants())

    @app.step
    def whose():
        return tenant.get()

    @app.workflow
    async def child():
        return await whose()

    @app.workflow
    async def parent():
        return await child()

    def for_each(*names):
        for name in names:
            tenant.set(name)
            yield child()

    app.schedule("0 0 1 1 *", child)
    async with Environment(direct_url, app) as env:
        client, token = env.client, tenant.set("acme")
        handles = [await client.start(parent(), id="p"), *await client.start_many(for_each("b", "c"))]
        await client.send("s", "go", start=child())
        tenant.reset(token)
        assert [await each.result() for each in (*handles, client.handle("s"))] == ["acme", "b", "c", "c"]
        await env.skip(366 * 86400)
        assert {info.result async for info in client.list(Filter(attributes={"tenant": "nobody"}))} == {"nobody"}
    assert starts.count(("child", "p")) == 1


async def test_a_refused_start_is_not_made_and_a_childs_refusal_is_replayed(app, client, url, sql):
    refused = {"no"}

    class Guard(Middleware):
        def start(self, starting):
            if starting.key in refused:
                raise PermissionError
            yield

    app.use(Guard())

    @app.workflow
    async def job():
        with suppress(PermissionError):
            await job().options(key="no")
        return "refused"

    with pytest.raises(PermissionError):
        await client.start(job(), key="no")
    with pytest.raises(PermissionError):
        await client.start_many([job().options(key="no")])
    async with Worker(app, url):
        await (await client.start(job(), id="j")).result()
    refused.clear()
    assert (await replay(client, sql, app, url, "j")).result == "refused"
    assert await client.count() == 1


class Swallows(Middleware):
    async def step(self, attempt):
        with suppress(BaseException):
            yield

    def workflow(self, running):
        with suppress(BaseException):
            yield


class Replaces(Middleware):
    def step(self, attempt):
        try:
            yield
        finally:
            raise forkflow.NotApplied from None

    workflow = step


class Repeats(Middleware):
    def step(self, attempt):
        for _ in range(2):
            with suppress(Exception):
                yield

    workflow = step


class Skips(Middleware):
    def step(self, attempt):
        return
        yield

    workflow = step


@pytest.mark.parametrize("middleware", [Swallows, Replaces, Repeats, Skips])
async def test_it_changes_no_outcome_and_repeats_nothing(app, client, url, middleware):
    charges = []
    app.use(middleware())

    @app.step(once=True, retry=Retry(3, delay=0))
    async def charge(is_lost):
        charges.append(is_lost)
        if is_lost:
            raise TimeoutError
        return "paid"

    @app.workflow
    async def bill(is_lost):
        return await charge(is_lost)

    async with Worker(app, url):
        assert await (await client.start(bill(False))).result() == "paid"
        lost = await ended(await client.start(bill(True)))
    assert (lost.error.type, charges) == ("OutcomeUnknown", [False, True])
    assert [effect.state for effect in await client.effects(lost.id)] == ["UNKNOWN"]


async def test_an_error_before_the_yield_leaves_no_doubt_and_settles_none(app, client, url):
    charges = []

    class Flaky(Middleware):
        async def step(self, attempt):
            if attempt.is_verifying:
                raise forkflow.NotApplied
            if attempt.number == 1:
                raise TimeoutError
            yield

    app.use(Flaky())

    @app.step(once=True, retry=Retry(5, delay=0))
    async def charge():
        charges.append(forkflow.current().attempt)
        raise TimeoutError

    charge.verify(delay=0)(lambda: None)

    @app.workflow
    async def bill():
        await charge()

    async with Worker(app, url):
        info = await ended(await client.start(bill()))
    assert (info.error.type, charges) == ("OutcomeUnknown", [2])
    assert "raised NotApplied" in info.error.message


async def test_a_workflow_that_it_refuses_fails_before_its_code_and_can_be_forked(app, client, url):
    ran = []

    class NotYet(Middleware):
        def workflow(self, running):
            if running.workflow_id == "j":
                raise PermissionError
            yield

    app.use(NotYet())

    @app.workflow
    async def job():
        ran.append(forkflow.current().workflow_id)

    async with Worker(app, url):
        assert (await ended(await client.start(job(), id="j"))).error.type == "PermissionError"
        await (fork := await client.fork("j")).result()
    assert ran == [fork.id]


async def test_what_it_sets_for_a_step_never_reaches_the_workflow_and_cancelling_passes_through(app, client, url):
    events = []

    class Sets(Middleware):
        async def step(self, attempt):
            tenant.set(attempt.step)
            await asyncio.sleep(0)
            try:
                yield
            except asyncio.CancelledError:
                events.append("cancelled")

    app.use(Sets())

    @app.step
    async def look(of_workflow):
        return of_workflow, tenant.get()

    @app.step
    async def hang(seen):
        events.append(seen)
        await forever()

    @app.workflow
    async def job():
        await look(tenant.get())
        await hang(await look(tenant.get()))

    async with Worker(app, url):
        handle = await client.start(job())
        await until(lambda: events)
        await handle.cancel()
        assert (await ended(handle)).status == "CANCELLED"
    assert events == [(None, "look"), "cancelled"]


def test_what_is_no_middleware_is_refused(app):
    class Async(Middleware):
        async def workflow(self, running):
            yield

    class NoYield(Middleware):
        def step(self, attempt): ...

    for wrong, problem in ((Log, "an instance"), (Async(), "plain `def`"), (NoYield(), "one `yield`")):
        with pytest.raises(forkflow.DefinitionError, match=problem):
            app.use(wrong)
