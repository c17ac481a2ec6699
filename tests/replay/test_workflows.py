"""Steps and workflows, from start to result."""

import asyncio
import threading
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain

import pytest

import forkflow
from forkflow_workers import Worker
from tests.support import ended, forever, replay, until, until_status
from tests.timeouts import lengthening


@dataclass
class Invoice:
    customer: str
    amount: Decimal


async def test_a_workflow_runs_its_steps_and_returns_a_typed_result(app, client, url):
    @app.step
    async def price(customer: str) -> Decimal:
        return Decimal("12.50")

    @app.step
    def write_invoice(customer: str, amount: Decimal) -> Invoice:
        assert threading.current_thread() is not threading.main_thread()
        assert forkflow.current().step == "write_invoice"
        return Invoice(customer, amount)

    @app.workflow
    async def bill(customer: str) -> Invoice:
        return await write_invoice(customer, await price(customer))

    async with Worker(app, url):
        handle = await client.start(bill("c42"), id="bill-c42")
        assert await handle.result() == Invoice("c42", Decimal("12.50"))

    assert await client.handle("bill-c42").result() == Invoice("c42", Decimal("12.50"))
    info = await client.get("bill-c42")
    assert (info.workflow, info.status, info.version, info.input) == ("bill", "SUCCESS", "v1", {"customer": "c42"})
    assert info.result == {"customer": "c42", "amount": Decimal("12.50")}
    steps = await client.steps("bill-c42")
    assert [(step.name, step.status, step.inherited) for step in steps] == [
        ("price", "SUCCESS", False),
        ("write_invoice", "SUCCESS", False),
    ]
    assert steps[0].started_at <= steps[0].finished_at <= steps[1].finished_at <= info.finished_at


async def test_a_result_is_committed_before_the_workflow_sees_it(app, client, url, sql):
    @app.step
    async def first():
        return 1

    @app.step
    async def look():
        return await sql.fetchval("SELECT result::text FROM forkflow.steps WHERE name = 'first'")

    @app.workflow
    async def flow():
        await first()
        return await look()

    async with Worker(app, url):
        assert await (await client.start(flow())).result() == "1"


async def test_steps_are_plain_functions_outside_a_workflow_and_inside_a_step(app, client, url):
    @app.step
    def double(number):
        return 2 * number

    @app.step
    async def quadruple(number):
        return double(double(number))

    @app.workflow
    async def flow():
        return await quadruple(1)

    assert (double(2), await quadruple(2)) == (4, 8)
    async with Worker(app, url):
        handle = await client.start(flow())
        assert await handle.result() == 4
    assert [step.name for step in await handle.steps()] == ["quadruple"]


async def test_every_kind_of_parameter_reaches_the_workflow(app, client, url):
    @app.workflow
    async def flow(first, /, second=2, *rest: Decimal, named, **extra):
        return first, second, rest, named, extra

    async with Worker(app, url):
        typed = await client.start(flow(1, 5, Decimal(6), named=3, more=4))
        untyped = await client.start(forkflow.Call("flow", first=1, named=3))
        assert await typed.result() == (1, 5, (Decimal(6),), 3, {"more": 4})
        assert await untyped.result() == (1, 2, (), 3, {})


async def test_input_without_the_code_is_converted_or_refused(app, client, url):
    @app.workflow
    async def pay(invoice: Invoice):
        return invoice.amount * 2

    async with Worker(app, url):
        good = await client.start(forkflow.Call("pay", invoice={"customer": "c", "amount": "1.10"}))
        assert await good.result() == Decimal("2.20")
        for arguments, complaint in [
            ({"invoice": {"customer": "c", "amount": "lots"}}, r"input\.invoice\.amount is a str"),
            ({"invoice": {"customer": "c"}}, r"input\.invoice\.amount is missing"),
            ({"invoise": 1}, "Did you mean 'invoice'"),
            ({}, "missing a required argument: 'invoice'"),
        ]:
            with pytest.raises(forkflow.ForkflowError, match=complaint):
                await (await client.start(forkflow.Call("pay", **arguments))).result()


async def test_retries_stop_at_success_or_the_last_attempt_or_a_non_retryable_error(app, client, url):
    attempts = []

    @app.step(retry=forkflow.Retry(attempts=3, delay=0.01, non_retryable=KeyError))
    async def flaky(behaviour):
        attempts.append((forkflow.current().attempt, forkflow.current().idempotency_key))
        if behaviour == "recovers" and len(attempts) == 2:
            return "done"
        raise {"listed": KeyError, "marked": forkflow.NonRetryableError}.get(behaviour, ValueError)("no")

    @app.workflow
    async def flow(behaviour):
        return await flaky(behaviour)

    keys = set()
    async with Worker(app, url):
        for behaviour, count, status in [
            ("recovers", 2, "SUCCESS"),
            ("fails", 3, "ERROR"),
            ("listed", 1, "ERROR"),
            ("marked", 1, "ERROR"),
        ]:
            attempts.clear()
            handle = await client.start(flow(behaviour))
            assert (await ended(handle)).status == status
            assert [attempt for attempt, _ in attempts] == [1, 2, 3][:count]
            assert [(step.status, step.attempts) for step in await handle.steps()] == [(status, count)]
            (key,) = {key for _, key in attempts}
            keys.add(key)
    assert len(keys) == 4


async def test_a_step_timeout_is_retried_and_then_raised_as_a_timeout_error(app, client, url):
    @app.step(timeout=0.02, retry=forkflow.Retry(attempts=2, delay=0))
    async def slow():
        await forever()

    @app.workflow
    async def flow():
        try:
            await slow()
        except TimeoutError as error:
            return str(error)

    async with Worker(app, url):
        handle = await client.start(flow())
        assert await handle.result() == "Step 'slow' ran past its timeout of 0.02 seconds."
    assert (await handle.steps())[0].attempts == 2


async def test_a_workflow_timeout_cancels_its_step_and_ends_as_an_error(app, client, url):
    began, cancelled = asyncio.Event(), asyncio.Event()

    @app.step
    async def slow():
        began.set()
        try:
            await forever()
        finally:
            cancelled.set()

    @app.workflow(timeout=0.1)
    async def flow():
        await slow()

    async with Worker(app, url):
        for seconds in chain([None], lengthening(0.4)):
            info = await ended(await client.start(flow(), timeout=seconds))
            if began.is_set():
                break
    assert (info.status, info.error.type, info.failed_step) == ("ERROR", "WorkflowTimeout", "slow")
    assert cancelled.is_set()


@pytest.mark.parametrize("once", [False, True])
async def test_an_unstorable_result_ends_the_workflow_and_the_step_ran_once(app, client, url, sql, once):
    runs = []

    @app.step(retry=forkflow.Retry(attempts=3, delay=0), once=once)
    async def connect():
        runs.append(1)
        return {"socket": object()}

    @app.workflow
    async def flow():
        for _ in range(3):
            try:
                return await connect()
            except Exception:
                continue
        return None

    async with Worker(app, url):
        info = await ended(await client.start(flow()))
    assert (info.status, info.failed_step) == ("ERROR", "connect")
    assert "step 'connect'" in info.error.message
    assert "result.socket" in info.error.message
    assert (await replay(client, sql, app, url, info.id)).status == "ERROR"
    assert runs == [1]


@pytest.mark.parametrize("error", [SystemExit(3), asyncio.CancelledError(), StopAsyncIteration()])
async def test_a_step_that_raises_something_odd_fails_only_its_workflow(app, client, url, error):
    @app.step
    async def odd():
        raise error

    @app.workflow
    async def flow(fail):
        return await odd() if fail else "fine"

    async with Worker(app, url):
        info = await ended(await client.start(flow(True)))
        assert (info.status, info.failed_step) == ("ERROR", "odd")
        assert await (await client.start(flow(False))).result() == "fine"


async def test_a_workflow_past_the_step_limit_is_stopped(app, client, url, monkeypatch):
    monkeypatch.setattr("forkflow.replay.execution.MAX_STEPS", 5)

    @app.step
    async def tick():
        pass

    @app.workflow
    async def flow():
        for _ in range(50):
            try:
                await tick()
            except BaseException:
                continue

    async with Worker(app, url):
        handle = await client.start(flow())
        with pytest.raises(forkflow.LimitExceeded, match="limit of 5 steps"):
            await handle.result()
    assert len(await handle.steps()) == 5


async def test_cancel_by_force_reaches_the_running_step_and_starts_no_other(app, client, url):
    events = []

    @app.step
    async def wait():
        events.append("started")
        try:
            await forever()
        except asyncio.CancelledError:
            events.append("cancelled")
            raise

    @app.step
    async def tidy():
        events.append("tidy")

    @app.workflow
    async def flow():
        try:
            await wait()
        finally:
            try:
                await tidy()
            finally:
                events.append("unwound")

    async with Worker(app, url):
        handle = await client.start(flow())
        await until(lambda: events)
        assert await client.cancel(handle.id, force=True) is True
        with pytest.raises(forkflow.WorkflowCancelled):
            await handle.result()
        await until(lambda: "unwound" in events)
    assert events == ["started", "cancelled", "unwound"]
    assert await client.cancel(handle.id) is False


async def test_cancel_at_many_offsets_around_completion_gives_one_final_state(app, client, url):
    @app.step
    async def work(number):
        return number

    @app.workflow
    async def flow():
        return await work(1) + await work(2)

    async with Worker(app, url):
        outcomes = {}
        for offset in range(60):
            handle = await client.start(flow())
            for _ in range(offset // 2):
                await handle.get()
            outcomes[handle.id] = "CANCELLED" if await handle.cancel(force=True) else "SUCCESS"
    assert {info.id: info.status async for info in client.list()} == outcomes
    assert set(outcomes.values()) == {"CANCELLED", "SUCCESS"}


async def test_priority_orders_a_queue_and_delay_holds_a_workflow_back(app, client, url):
    order = []

    @app.workflow
    async def first(name):
        order.append(name)

    @app.workflow
    async def second(name):
        order.append(name)

    never = await client.start(first("never"), priority=99, delay=3600)
    await client.start(first("low"), priority=-1)
    await client.start(first("plain"))
    await client.start(second("urgent"), priority=5)
    async with Worker(app, url, concurrency=1):
        await until(lambda: len(order) == 3)
        info = await ended(await client.start(first("delayed"), delay=0.2))
    assert order == ["urgent", "plain", "low", "delayed"]
    assert (info.started_at - info.created_at).total_seconds() >= 0.2
    await until_status(client, never.id, "PENDING")


def test_mistakes_in_declarations_are_refused_where_they_are_made(app):
    @app.step
    async def taken():
        pass

    @app.workflow
    async def flow(customer):
        pass

    def generator():
        yield

    for declare, complaint in [
        (lambda: app.step(name="taken")(print), "already has a step named 'taken'"),
        (lambda: app.workflow(name="flow")(forever), "already has a workflow named 'flow'"),
        (lambda: app.workflow(lambda: None), "async def"),
        (lambda: app.step(generator), "generator"),
        (lambda: app.step("name"), "by keyword"),
        (lambda: app.step(retry=3)(forever), r"Retry\(attempts=3\)"),
        (lambda: app.step(timeout=-1)(forever), "more than 0 seconds"),
        (lambda: app.step(timeout="5m")(forever), "seconds or a timedelta"),
        (lambda: forkflow.Retry(attempts=0), "attempts must be a whole number from 1"),
        (lambda: forkflow.Retry(delay=float("nan")), "delay"),
        (lambda: forkflow.App(version=2), "must be a string"),
        (lambda: flow(), "missing a required argument: 'customer'"),
        (lambda: flow(1, 2), "too many positional arguments"),
        (lambda: flow(1, customer=2), "multiple values"),
        (lambda: flow(1).options(priorty=1), "Did you mean 'priority'"),
        (forkflow.current, "only inside a workflow or step"),
    ]:
        with pytest.raises(forkflow.ForkflowError, match=complaint):
            declare()


@pytest.mark.parametrize(("annotation", "complaint"), [(threading.Thread, "Thread"), ("Missing", "Missing")])
async def test_an_unusable_annotation_is_refused_before_any_step_runs(app, url, annotation, complaint):
    @app.step
    async def make(client: "OnlyForTypeCheckers") -> list[annotation]:  # noqa: F821
        pass

    app.workflow(forever)
    with pytest.raises(forkflow.DefinitionError, match=f"step.* '?make.*{complaint}"):
        async with Worker(app, url):
            pass


@pytest.mark.parametrize("place", ["body", "step in a task"])
async def test_a_base_exception_ends_the_workflow(app, client, url, place):
    class Abort(BaseException):
        pass

    @app.step
    async def abort():
        raise Abort("stop")

    @app.workflow
    async def flow():
        await (abort.function() if place == "body" else asyncio.gather(abort()))

    async with Worker(app, url):
        assert str((await ended(await client.start(flow()))).error) == "Abort: stop"


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
async def test_a_plain_step_that_was_never_awaited_fails_the_workflow(app, client, url):
    @app.step
    def notify():
        pass

    @app.workflow
    async def flow():
        notify()

    async with Worker(app, url):
        with pytest.raises(forkflow.ForkflowError, match="step 'notify' and never awaited it"):
            await (await client.start(flow())).result()
