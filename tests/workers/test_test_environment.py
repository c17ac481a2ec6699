"""What `forkflow_env` gives a test: skipped time, failing steps and other versions."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

import forkflow
from forkflow import Filter, InvalidArgument, Retry
from forkflow_workers.testing import Environment, InjectedError, skipping
from tests.support import until, until_status

DAY = timedelta(days=1)


@pytest.fixture
async def env(url):
    async with Environment(url) as env:
        yield env


@pytest.fixture
def approval(app):
    @app.workflow
    async def approval() -> str:
        try:
            return await forkflow.receive("answer", DAY)
        except TimeoutError:
            return "expired"

    return approval


async def run(env, call):
    return await (await env.client.start(call)).result()


async def give_time_a_chance_to_jump():
    await asyncio.sleep(0.3)  # nothing signals that something didn't happen


async def test_every_durable_wait_ends_at_once_and_on_time(env, app, approval):
    @app.step(retry=Retry(3, delay=2 * DAY, backoff=1))
    async def flaky():
        if forkflow.current().attempt < 3:
            raise ConnectionError

    @app.workflow
    async def nap(days: int):
        await forkflow.sleep(days * DAY)

    @app.workflow
    async def waits() -> list[int]:
        times = [await forkflow.now()]
        for wait in (
            lambda: forkflow.sleep(30 * DAY),
            flaky,
            approval,
            lambda: nap(7),
            lambda: forkflow.sleep_until(times[0] + 50 * DAY),
        ):
            await wait()
            times.append(await forkflow.now())
        return [round((time - times[0]) / timedelta(hours=1)) for time in times]

    await env.start_worker(app)
    assert await run(env, waits().options(delay=DAY)) == [24 * days for days in (0, 30, 34, 35, 42, 50)]
    with pytest.raises(forkflow.WorkflowTimeout):
        await run(env, nap(9).options(timeout=8 * DAY))


async def test_time_stands_while_a_step_runs(env, app):
    began, gate = asyncio.Event(), asyncio.Event()

    @app.step
    async def slow():
        began.set()
        await gate.wait()

    @app.workflow
    async def deadline():
        await forkflow.sleep(DAY)

    @app.workflow
    async def work():
        await slow()

    async def release():
        await began.wait()
        await give_time_a_chance_to_jump()
        with pytest.raises(forkflow.ResultTimeout, match="busy with workflow 'w'"):
            await env.skip(DAY, timeout=0.1)
        now = await env.now()
        gate.set()
        return now

    await env.start_worker(app)
    await env.client.start(work(), id="w")
    _, while_it_ran = await asyncio.gather(run(env, deadline()), release())
    assert while_it_ran < datetime.now(UTC) + DAY / 2 < await env.now()


async def test_a_wait_that_cannot_be_skipped_is_explained(env, app, monkeypatch, caplog):
    monkeypatch.setattr(skipping, "_EXPLAIN_AFTER_SECONDS", 0)

    @app.step
    async def doze():
        await asyncio.sleep(3600)

    @app.workflow
    async def dozing():
        await doze()

    await env.start_worker(app)
    await env.client.start(dozing(), id="d")
    async with env.skipping_time():
        await until(lambda: "while a step runs" in caplog.text and "workflow 'd'" in caplog.text)


@pytest.mark.parametrize("style", ["in turn", "in the background", "together", "held"])
async def test_time_does_not_beat_a_message(env, app, approval, style):
    async def answer_late():
        await give_time_a_chance_to_jump()
        await handle.send("answer", "yes")

    await env.start_worker(app)
    handle = await env.client.start(approval())
    await until_status(env.client, handle.id, "WAITING")
    if style == "in turn":
        await answer_late()
    elif style == "in the background":
        waiting = asyncio.create_task(handle.result())
        await answer_late()
        await waiting
    elif style == "together":
        await asyncio.gather(handle.result(), handle.send("answer", "yes"))
    else:
        with env.holding_time():
            await asyncio.gather(handle.result(), answer_late())
    assert await handle.result() == "yes"


async def test_time_stops_when_the_awaited_workflow_ends(env, app, approval):
    @app.workflow
    async def short():
        await forkflow.sleep(3600)

    await env.start_worker(app)
    bystander = await env.client.start(approval())
    await asyncio.wait_for(run(env, short()), 60)
    await asyncio.gather(run(env, short()), run(env, short()))
    await asyncio.create_task(run(env, short()))
    await bystander.send("answer", "in time")
    assert await bystander.result() == "in time"


async def test_a_manual_skip_does_all_that_falls_due_and_no_more(env, app):
    done = []

    @app.step
    async def note(what: str):
        done.append(what)

    @app.workflow
    async def daily():
        while True:
            await forkflow.sleep(DAY)
            await note("slept")

    @app.workflow
    async def tick():
        await note("tick")

    await env.skip_to((await env.now() + DAY).replace(hour=6))
    app.schedule("0 0 * * *", tick)
    await env.start_worker(app)
    handle = await env.client.start(daily())
    await env.settle()
    assert ((await handle.get()).status, done) == ("WAITING", [])
    await env.skip(3 * DAY)
    assert done == ["tick", "slept"] * 3
    await env.skip(timedelta(hours=12))
    assert (len(done), (await env.now()).hour) == (6, 18)
    with pytest.raises(InvalidArgument, match="only goes forward"):
        await env.skip_to(datetime.now(UTC))


@pytest.mark.parametrize("limits", [{"rate": (1, DAY)}, {"per_key": forkflow.Limit(rate=(1, DAY))}])
async def test_a_rate_limit_is_skipped_and_blocked_work_holds_nothing_up(env, app, limits):
    app.queue("slow", **limits)

    @app.workflow(queue="slow")
    async def when() -> datetime:
        return await forkflow.now()

    await env.start_worker(app)
    await env.client.queue("paused").pause()
    await env.client.start_many([when().options(queue="paused"), when().options(version="gone")])
    first, second = [await run(env, when().options(key="k")) for _ in range(2)]
    assert round((second - first) / DAY, 2) == 1


async def test_a_parent_that_joined_a_sleeping_workflow_does_not_poll_its_way_there(env, app):
    @app.workflow
    async def shared() -> str:
        await forkflow.sleep(30 * DAY)
        return "done"

    @app.workflow
    async def joiner() -> str:
        return await shared().options(dedupe="one")

    await env.start_worker(app)
    await env.client.start(shared(), dedupe="one")
    assert await run(env, joiner()) == "done"


async def test_time_can_be_skipped_for_a_stream(env, app):
    @app.workflow
    async def count():
        for number in range(3):
            await forkflow.sleep(DAY)
            await forkflow.emit("numbers", number)

    await env.start_worker(app)
    handle = await env.client.start(count())
    async with env.skipping_time():
        assert [number async for number in handle.stream("numbers")] == [0, 1, 2]


def shop(version, kind="async"):
    app = forkflow.App(version=version)
    options = {"name": "charge", "retry": Retry(3, delay=DAY)}

    async def charge_async(customer: str, amount: int = 5) -> str:
        return version

    def charge_plain(customer: str, amount: int = 5) -> str:
        return version

    async def charge_in_transaction(connection, customer: str, amount: int = 5) -> str:
        return version

    declare = app.transaction if kind == "transaction" else app.step
    charge = declare(**options)({"async": charge_async, "plain": charge_plain}.get(kind, charge_in_transaction))

    @app.workflow
    async def buy(customer: str) -> str:
        return await charge(customer)

    return app, buy, charge


@pytest.mark.parametrize("kind", ["async", "plain", "transaction"])
async def test_a_step_fails_as_the_test_chooses(url, kind):
    app, buy, charge = shop("v1", kind)
    function = charge.function
    async with Environment(url, app) as env:
        twice = env.fail(charge, times=2)
        handle = await env.client.start(buy("a"))
        assert (await handle.result(), twice.count, (await handle.steps())[0].attempts) == ("v1", 2, 3)

        with env.fail("charge", ConnectionError, when=lambda customer, amount: (customer, amount) == ("b", 5)):
            assert await run(env, buy("a")) == "v1"
            with pytest.raises(ConnectionError, match="made step 'charge' fail"):
                await run(env, buy("b"))
        assert await run(env, buy("b")) == "v1"

        env.fail(charge, forkflow.NonRetryableError("declined"))
        with pytest.raises(forkflow.NonRetryableError, match="declined"):
            await run(env, buy("a"))
    assert charge.function is function


async def test_failures_are_forked_onto_a_second_version(env):
    (old, buy, charge), (new, _, _) = shop("v1"), shop("v2")
    await env.start_worker(old)
    env.fail(charge)
    for customer in "abc":
        with pytest.raises(InjectedError):
            await run(env, buy(customer).options(id=customer))

    await env.start_worker(new)
    with pytest.raises(InvalidArgument, match="Several running versions"):
        env.fail("charge")
    assert await (await env.client.fork("a", version="v2")).result() == "v2"

    await env.deploy(new)
    assert [worker.version for worker in await env.client.workers()] == ["v2"]
    await env.client.fork_many(Filter(unrecovered=True), canary=1, rate=1 / 3600)
    await env.skip(DAY)
    assert await env.client.count(Filter(status="SUCCESS", version="v2")) == 3


async def test_a_mistake_in_choosing_a_failure_is_named(url):
    app, buy, charge = shop("v1")
    with pytest.raises(InvalidArgument, match="when= for step 'charge' raised AttributeError"):
        async with Environment(url, app) as env:
            for mistake, complaint in [
                (lambda: env.fail("chrage"), "Did you mean 'charge'"),
                (lambda: env.fail(buy), "takes a step or its name"),
                (lambda: env.fail(charge, "boom"), "an exception or its class"),
                (lambda: env.fail(charge, UnicodeDecodeError), "pass an instance"),
                (lambda: env.fail(charge, times=0), "times must be"),
                (lambda: env.fail(charge, when={"customer": "a"}), "plain function"),
                (lambda: env.fail(charge, when=lambda custmer: True), "Did you mean 'customer'"),
            ]:
                with pytest.raises(InvalidArgument, match=complaint):
                    mistake()
            env.fail(charge, when=lambda customer: customer.id)
            assert await run(env, buy("a")) == "v1"


async def test_the_end_of_a_test_does_not_wait_for_a_step(url, app):
    states = []

    @app.step
    async def hang():
        try:
            states.append("began")
            await asyncio.Event().wait()
        finally:
            states.append("ended")

    @app.workflow
    async def stuck():
        await hang()

    before = asyncio.all_tasks()
    async with Environment(url, app) as env:
        await env.client.start(stuck())
        await until(lambda: states)
    assert (states, asyncio.all_tasks()) == (["began", "ended"], before)


async def test_a_database_that_was_not_made_for_a_test_is_refused(server_url):
    for url, complaint in [(server_url, "wasn't made for a test"), (None, "forkflow_url")]:
        with pytest.raises(InvalidArgument, match=complaint):
            await Environment(url).__aenter__()


async def test_an_asyncio_timer_is_skipped(env, app):
    @app.workflow
    async def dozing() -> str:
        await asyncio.sleep(86_400)
        return "awake"

    await env.start_worker(app)
    assert await (await env.client.start(dozing())).result() == "awake"
