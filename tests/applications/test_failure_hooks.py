"""on_failure, and Sentry on top of it."""

import asyncio
import json
from collections.abc import AsyncIterator

import pytest
import sentry_sdk
from pydantic import SecretStr
from sentry_sdk.transport import Transport

import forkflow
from forkflow import Filter, Inject, Retry
from forkflow_workers import Worker
from tests.support import dump_of, ended, forever, until

HOOK_RUNS = Filter(workflow="bill.on_failure")


async def hook_runs(client, count):
    async def are_started():
        return await client.count(HOOK_RUNS) >= count

    await until(are_started)
    return [await ended(client.handle(info.id)) async for info in client.list(HOOK_RUNS)]


async def test_a_hook_hears_of_each_failure_and_is_no_compensation(app, client, url):
    charges, alerts, is_broken = [], [], True

    @app.lifespan
    async def pager() -> AsyncIterator[list]:
        yield alerts

    @app.step(once=True)
    async def charge():
        charges.append(1)

    @app.step(once=True)
    async def page(text, pager: Inject[list]):
        pager.append(text)

    @app.on_failure(once=True)
    async def alert(info, pager: Inject[list]):
        assert pager is alerts
        await page(f"{info.id} {info.status} {info.failed_step} {info.error.type} {info.input}")

    @app.step
    async def ship():
        if is_broken:
            raise ConnectionError

    @app.workflow(queue="billing")
    async def bill(customer):
        await charge()
        await ship()

    async with Worker(app, url, queues="billing"):
        await ended(await client.start(bill("c42"), id="b"))
        await ended(await client.fork("b", branch=True))
        assert [run.status for run in await hook_runs(client, 1)] == ["SUCCESS"]
        is_broken = False
        await (await client.fork("b")).result()
    assert (charges, alerts) == ([1], ["b ERROR ship ConnectionError {'customer': 'c42'}"])
    assert await client.count(HOOK_RUNS) == 1


async def test_a_hook_outlives_its_worker_and_keeps_no_copy_of_the_data(app, client, url, direct_url):
    heard = []

    @app.workflow(timeout=0.05)
    async def bill(customer):
        await forkflow.receive("never")

    @app.on_failure
    async def alert(info):
        heard.append(info.error.type)
        if len(heard) == 1:
            await forever()

    async with Worker(app, url, grace=0):
        await client.start(bill("ada@example.com"), id="ada@example.com")
        await until(lambda: heard)
    async with Worker(app, url):
        assert [run.status for run in await hook_runs(client, 1)] == ["SUCCESS"]
    assert heard == ["WorkflowTimeout"] * 2
    assert await client.purge(Filter(workflow="bill"), keep_failures=False) == 1
    assert "ada@" not in await dump_of(direct_url)


async def test_a_hook_that_fails_holds_up_no_other_and_has_no_hooks(app, client, url):
    heard = []

    @app.workflow
    async def bill():
        raise ValueError

    @app.on_failure(retry=Retry(2, delay=0))
    async def broken(info):
        heard.append("broken")
        raise ConnectionError

    @app.on_failure
    async def working(info):
        heard.append("working")

    async with Worker(app, url):
        await client.start(bill())
        runs = await hook_runs(client, 2)
    assert {run.input["hook"]: run.status for run in runs} == {"broken": "ERROR", "working": "SUCCESS"}
    assert sorted(heard) == ["broken", "broken", "working"]
    assert await client.count() == 3


@pytest.mark.parametrize("once", [False, True])
@pytest.mark.parametrize("is_declared", [False, True])
async def test_renaming_a_hook_between_two_attempts_loses_no_alert(client, url, clock, once, is_declared):
    heard = []

    def release(version, **options):
        app = forkflow.App(version=version, adopt=True)

        @app.workflow
        async def bill():
            raise LookupError

        @app.on_failure(retry=Retry(3, delay=3600), once=once, **options)
        async def hook(info):
            if version == "v1":
                raise ConnectionError
            heard.append(info.id)

        return app

    async with Worker(release("v1", name="mail"), url):
        await client.start(forkflow.Call("bill"), id="b")
        await until(lambda: client.count(Filter(workflow="bill.on_failure", status="WAITING")))
    async with Worker(release("v2", name="page", formerly="mail" if is_declared else ()), url):
        await until(lambda: client.count(Filter(workflow="bill.on_failure", version="v2")))
        await clock.skip(hours=2)
        (run,) = await hook_runs(client, 1)
    if not is_declared:
        assert (run.status, heard) == ("ERROR", [])
        assert "formerly='mail'" in run.error.message
        async with Worker(release("v3", name="page", formerly="mail"), url):
            await (await client.fork(run.id, version="v3")).result()
    assert heard == ["b"]


async def test_middleware_finds_the_attributes_in_a_hook_until_the_failure_is_purged(app, client, url, direct_url):
    tenants = []

    class Tenants(forkflow.Middleware):
        def step(self, attempt):
            tenants.append(attempt.attributes["tenant"])
            yield

    app.use(Tenants())

    @app.on_failure(retry=Retry(1))
    async def alert(info): ...

    @app.workflow
    async def bill():
        raise ValueError

    async with Worker(app, url):
        for tenant in ("acme", "globex", "initech"):
            await client.start(bill(), id=tenant, attributes={"tenant": tenant})
        assert [run.status for run in await hook_runs(client, 3)] == ["SUCCESS"] * 3
    assert sorted(tenants) == ["acme", "globex", "initech"]
    assert await client.purge(Filter(ids=["acme"]), keep_failures=False) == 1
    assert await client.purge(Filter(attributes={"tenant": "globex"}), keep_failures=False) == 2
    dump = await dump_of(direct_url)
    assert "acme" not in dump and "globex" not in dump
    assert await client.count(Filter(attributes={"tenant": "initech"})) == 2


def test_a_hook_that_could_not_run_is_refused(app):
    async def two(info, more): ...

    with pytest.raises(forkflow.DefinitionError, match="async def"):
        app.on_failure(lambda info: None)
    with pytest.raises(forkflow.InvalidArgument, match="'more'"):
        app.on_failure(two)


@pytest.fixture
def events():
    sent = []

    class InMemory(Transport):
        def capture_envelope(self, envelope):
            sent.extend(filter(None, [envelope.get_event()]))

    # Its default integrations would patch libraries for every later test.
    sentry_sdk.init("http://key@127.0.0.1/1", transport=InMemory, default_integrations=False, attach_stacktrace=True)
    with sentry_sdk.isolation_scope():
        yield sent
    sentry_sdk.get_client().close()
    sentry_sdk.get_global_scope().set_client(None)


def outline(event):
    return [
        (each["type"], [frame["function"] for frame in each.get("stacktrace", {}).get("frames", ())][-2:])
        for each in event["exception"]["values"]
    ]


@pytest.mark.parametrize("messages", [False, True])
async def test_sentry_gets_each_failure_with_its_traceback(app, client, url, events, monkeypatch, messages):
    monkeypatch.setenv("FORKFLOW_KEYS", forkflow.new_key())
    forkflow.report_to_sentry(app, messages=messages)

    def post(token):
        sentry_sdk.add_breadcrumb(message="GET /?key=in-a-url")
        quoted = f'Traceback (most recent call last):\n  File "{token}", line 1, in f\nRemote: x'
        raise PermissionError(f"bad token {token}\n{quoted}")

    @app.step
    async def charge(token: SecretStr, card: str):
        try:
            post(token.get_secret_value())
        except PermissionError as error:
            raise ValueError(f"declined for {token.get_secret_value()}") from error

    @app.workflow
    async def bill(token: SecretStr, card: str):
        await charge(token, card)

    async with Worker(app, url):
        await client.start(bill(SecretStr("swordfish"), "card-number"), id="b", attributes={"email": "ada@"})
        await hook_runs(client, 1)
    (event,) = events
    assert outline(event) == [("PermissionError", ["charge", "post"]), ("ValueError", ["charge"])]
    assert (event["tags"]["forkflow.workflow_id"], event["tags"]["forkflow.step"]) == ("b", "charge")
    text = json.dumps(event)
    assert [each for each in ("swordfish", "card-number", "ada@", "in-a-url") if each in text] == [
        "swordfish"
    ] * messages


async def test_sentry_gets_groups_unknown_outcomes_and_failures_with_no_traceback(app, client, url, events):
    forkflow.report_to_sentry(app)

    @app.step(once=True)
    async def charge():
        raise TimeoutError

    async def check():
        raise LookupError

    @app.workflow
    async def bill(how):
        if how == "group":
            async with asyncio.TaskGroup() as group:
                group.create_task(check())
        await (charge() if how == "doubt" else forkflow.receive("never"))

    async with Worker(app, url):
        for how in ("group", "doubt", "late"):
            await client.start(bill(how), id=how, timeout=0.05 if how == "late" else None)
        await hook_runs(client, 3)
    found = {event["tags"]["forkflow.workflow_id"]: outline(event) for event in events}
    member, (group, functions) = found["group"]
    assert (member, group, "__aexit__" in functions) == (("LookupError", ["check"]), "ExceptionGroup", True)
    assert [(kind, frames[-1:]) for kind, frames in found["doubt"]] == [
        ("TimeoutError", ["charge"]),
        ("OutcomeUnknown", []),
    ]
    assert found["late"][-1][0] == "WorkflowTimeout"
