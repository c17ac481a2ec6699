"""Users' inputs and results stay out of the logs, whatever fails."""

import asyncio
import gc
import logging
from contextlib import suppress

import pytest

import forkflow
from forkflow import Call, Filter
from forkflow_workers import Worker
from tests.support import ended, forever, until

CARD = "4111-1111"


@pytest.fixture
def logs(caplog):
    caplog.set_level(logging.DEBUG)

    def so_far():
        gc.collect()  # asyncio reports an exception that nobody took when its future is collected
        return caplog.text

    return so_far


@pytest.fixture
def decline(app):
    @app.step(retry=forkflow.Retry(attempts=2, delay=0))
    async def decline(card):
        raise ValueError(f"{card} was declined")

    return decline


async def forget_a_task(decline, card):
    await asyncio.wait([asyncio.create_task(decline(card))])


async def forget_a_gather(decline, card):
    await asyncio.wait([asyncio.gather(decline(card), decline(card))])


async def leave_a_shielded_step(decline, card):
    task = asyncio.create_task(decline(card))
    asyncio.shield(task).cancel()
    await asyncio.wait([task])


async def fail_while_unwinding(decline, card):
    async def clean_up_badly():
        try:
            await forever()
        finally:
            raise ValueError(card)

    task = asyncio.create_task(clean_up_badly())
    await asyncio.wait([task], timeout=0)


async def fail_in_a_group(decline, card):
    async with asyncio.TaskGroup() as group:
        group.create_task(decline(card))
        group.create_task(decline(card))


async def return_something_unstorable(decline, card):
    return {card: object()}


@pytest.mark.parametrize(
    "body",
    [
        lambda decline, card: decline(card),
        forget_a_task,
        forget_a_gather,
        leave_a_shielded_step,
        fail_while_unwinding,
        fail_in_a_group,
        return_something_unstorable,
    ],
)
async def test_a_failure_of_the_users_code_is_logged_without_its_data(app, client, url, logs, decline, body):
    @app.workflow
    async def pay(card):
        return await body(decline, card)

    async with Worker(app, url):
        await ended(await client.start(pay(CARD), attributes={"card": CARD}))
        await ended(await client.start(Call("pay", card=CARD, mistyped=CARD)))
        assert "Workflow failed" in logs()
    assert CARD not in logs()


async def test_a_thread_that_fails_after_its_timeout_logs_no_data(app, client, url, logs):
    loop, is_late = asyncio.get_running_loop(), asyncio.Event()
    failed = []

    @app.step(timeout=0.05)
    def slow(card):
        asyncio.run_coroutine_threadsafe(is_late.wait(), loop).result()
        failed.append(card)
        raise ValueError(card)

    @app.workflow
    async def pay(card):
        await slow(card)

    async with Worker(app, url):
        await ended(await client.start(pay(CARD)))
        is_late.set()
        await until(lambda: failed)
    assert "StepTimeout" in logs()
    assert CARD not in logs()


@pytest.mark.parametrize("check", ["value NOT LIKE '%4111%'", "value::integer > 0", "forkflow.refuse(value)"])
async def test_a_row_that_the_database_refuses_is_logged_without_its_data(app, client, url, sql, logs, check):
    @app.step
    async def look_up():
        return CARD

    @app.workflow
    async def pay():
        await look_up()

    await sql.execute(f"""
        CREATE FUNCTION forkflow.refuse(value text) RETURNS boolean LANGUAGE plpgsql
        AS 'BEGIN RAISE insufficient_resources USING DETAIL = value; END';
        ALTER TABLE forkflow.checkpoint ADD CHECK ({check})
    """)
    async with Worker(app, url, grace=0):
        await client.start(pay())
        await until(lambda: "failed" in logs())
        await sql.execute("ALTER TABLE forkflow.checkpoint DROP CONSTRAINT checkpoint_value_check")
    assert CARD not in logs()


@pytest.mark.parametrize("place", ["forkflow.replay.execution.cause_of", "forkflow_workers.services.writer._columns"])
async def test_a_fault_in_forkflow_itself_is_logged_without_data(app, client, url, logs, decline, monkeypatch, place):
    def fault(*arguments):
        raise KeyError(CARD)

    @app.workflow
    async def pay(card):
        await decline(card)

    monkeypatch.setattr(place, fault)
    with suppress(ExceptionGroup):
        async with Worker(app, url, grace=0):
            await client.start(pay(CARD))
            await until(lambda: "KeyError" in logs())
    assert "in fault" in logs()  # the traceback is still there to report
    assert CARD not in logs()


async def test_a_recovery_logs_no_data(app, client, url, logs, decline):
    @app.workflow
    async def pay(card):
        await decline(card)

    async with Worker(app, url):
        await ended(await client.start(pay(CARD), id="a"))
        changes = {"input": {"a": {"card": f"{CARD}-2"}}, "canary": 1}
        await client.plan_fork(Filter(input={"card": CARD}), **changes)
        assert (await (await client.fork_many(Filter(error=CARD), **changes)).finished()).failed == 1
    assert "a~fork" in logs()
    assert CARD not in logs()
