"""Replay under ordinary asyncio concurrency."""

import asyncio
import time
from contextlib import suppress

import pytest

import forkflow
from forkflow_workers import Worker
from tests.support import ended, forever, replay, until, until_steps


async def test_branches_that_call_one_step_keep_their_own_results(app, client, url, sql):
    runs = []

    @app.step
    async def draw():
        runs.append(number := len(runs))
        await asyncio.sleep(0.02 if number == 0 else 0)
        return number

    async def twice():
        return [await draw(), await draw()]

    @app.workflow
    async def flow():
        return await asyncio.gather(twice(), twice())

    async with Worker(app, url):
        handle = await client.start(flow())
        first = await handle.result()
    assert first == [[0, 3], [1, 2]]
    assert (await replay(client, sql, app, url, handle.id)).result == first
    assert len(runs) == 4


async def test_replay_neither_waits_for_a_timeout_again_nor_restarts_the_step_it_cancelled(app, client, url, sql):
    patience, runs = [0.02], []

    @app.step
    async def slow():
        runs.append(1)
        await forever()

    @app.workflow
    async def flow():
        try:
            await asyncio.wait_for(slow(), patience[0])
        except TimeoutError:
            return "timed out"

    async with Worker(app, url):
        handle = await client.start(flow())
        assert await handle.result() == "timed out"
    assert [step.status for step in await handle.steps()] == ["CANCELLED"]
    patience[0] = 3600
    assert (await replay(client, sql, app, url, handle.id)).result == "timed out"
    assert runs == [1]


async def test_a_once_step_finishes_and_is_checkpointed_though_the_workflow_cancels_it(app, client, url):
    charging, gave_up = asyncio.Event(), asyncio.Event()

    @app.step(once=True)
    async def charge():
        charging.set()
        await gave_up.wait()
        return "charged"

    @app.step
    async def fail():
        await charging.wait()
        raise ValueError("no")

    @app.workflow
    async def flow():
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(charge())
                group.create_task(fail())
        finally:
            gave_up.set()

    async with Worker(app, url):
        info = await ended(await client.start(flow()))
    assert (info.status, info.failed_step) == ("ERROR", "fail")
    assert [(step.name, step.result) for step in await client.steps(info.id)] == [("fail", None), ("charge", "charged")]


async def test_steps_in_flight_are_saved_when_a_workflow_fails_and_no_more_start(app, client, url):
    go_on = asyncio.Event()

    @app.step
    async def fail():
        raise ValueError("no")

    @app.step
    async def slow():
        await go_on.wait()

    @app.step
    async def later():
        pass

    async def branch():
        await slow()
        await later()

    @app.workflow
    async def flow():
        try:
            await asyncio.gather(branch(), fail())
        finally:
            go_on.set()

    async with Worker(app, url):
        info = await ended(await client.start(flow()))
    assert [(step.name, step.status) for step in await client.steps(info.id)] == [
        ("fail", "ERROR"),
        ("slow", "SUCCESS"),
    ]


async def test_a_task_that_spins_does_not_hold_up_a_result(app, client, url):
    @app.step
    async def work():
        return 1

    @app.workflow
    async def flow():
        task = asyncio.create_task(work())
        while not task.done():
            await asyncio.sleep(0)
        return task.result()

    async with Worker(app, url):
        assert await (await client.start(flow())).result(timeout=10) == 1


async def test_the_same_except_clause_catches_a_step_error_on_replay(app, client, url, sql):
    class Declined(Exception):
        def __init__(self, *, code):
            self.code = code

    @app.step
    async def charge():
        raise Declined(code=51) from KeyError("card")

    @app.workflow
    async def flow():
        try:
            await charge()
        except Declined as error:
            return error.code, repr(error.__cause__)

    async with Worker(app, url):
        handle = await client.start(flow())
        assert await handle.result() == (51, "KeyError('card')")
    assert (await replay(client, sql, app, url, handle.id)).result == (51, "KeyError('card')")


async def rewritten(app, client, url, sql, before, after):
    """Run one body to its end, then replay its checkpoints through another."""
    body = before

    @app.workflow
    async def flow():
        try:
            await body()
        except Exception:
            return "caught"

    async with Worker(app, url):
        handle = await client.start(flow())
        await handle.result()
    body = after
    return await replay(client, sql, app, url, handle.id)


@pytest.mark.parametrize("change", ["arguments", "into_a_task", "out_of_a_task", "swapped", "once_moved_and_changed"])
async def test_a_call_that_changed_or_moved_is_a_mismatch_and_does_not_run(app, client, url, sql, change):
    runs = []

    async def work(number):
        runs.append(number)

    left, right, charge = app.step(name="left")(work), app.step(name="right")(work), app.step(once=True)(work)

    async def in_task(step, number):
        await step(number)

    before, after = {
        "arguments": (lambda: left(1), lambda: left(2)),
        "into_a_task": (lambda: left(1), lambda: asyncio.gather(in_task(left, 1))),
        "out_of_a_task": (lambda: asyncio.gather(in_task(left, 1)), lambda: left(1)),
        "swapped": (
            lambda: asyncio.gather(in_task(left, 1), in_task(right, 1)),
            lambda: asyncio.gather(in_task(right, 1), in_task(left, 1)),
        ),
        "once_moved_and_changed": (lambda: charge(1), lambda: asyncio.gather(in_task(charge, 2))),
    }[change]
    info = await rewritten(app, client, url, sql, before, after)
    assert (info.status, info.error.type) == ("ERROR", "ReplayMismatch")
    assert f"step {info.failed_step!r}" in info.error.message
    assert runs == [1] * (2 if change == "swapped" else 1)


async def test_replay_does_not_hang_on_a_checkpoint_that_is_no_longer_asked_for(app, client, url, sql):
    @app.step
    async def old():
        pass

    @app.step
    async def kept(number):
        pass

    info = await rewritten(
        app,
        client,
        url,
        sql,
        lambda: asyncio.gather(old(), kept(1), kept(2)),
        lambda: asyncio.gather(kept(1), kept(2), kept(3)),
    )
    assert (info.error.type, info.failed_step) == ("ReplayMismatch", "old")


async def test_identical_calls_in_sibling_branches_resume_without_a_false_mismatch(app, client, url):
    runs = []

    @app.step
    async def ping():
        runs.append(1)
        if len(runs) == 1:
            await forever()

    async def branch():
        await ping()

    @app.workflow
    async def flow():
        await asyncio.gather(branch(), branch(), branch())

    async with Worker(app, url, grace=0):
        handle = await client.start(flow())
        await until_steps(client, handle.id, 2)
    async with Worker(app, url):
        await handle.result()
    assert len(runs) == 4


async def test_a_worker_leaves_the_applications_own_tasks_and_task_factory_alone(app, client, url):
    loop, made = asyncio.get_running_loop(), []

    def factory(loop, coroutine, **options):
        made.append(coroutine.__qualname__)
        return asyncio.Task(coroutine, loop=loop, **options)

    @app.step
    async def work():
        await asyncio.wait_for(asyncio.gather(asyncio.sleep(0.001)), 5)

    @app.workflow
    async def flow():
        await asyncio.gather(work())

    loop.set_task_factory(factory)
    async with Worker(app, url), Worker(app, url):
        await (await client.start(flow())).result()
        timer = loop.call_later(1, print)
        assert isinstance(timer, asyncio.TimerHandle)
        timer.cancel()
    assert "sleep" in made and "work" not in made
    assert loop.get_task_factory() is factory
    assert "call_soon" not in vars(loop)
    loop.set_task_factory(None)
    await client.close()
    await until(lambda: len(asyncio.all_tasks()) == 1)


class Customer:
    def __init__(self, number):
        self.number = number


@pytest.mark.parametrize("idiom", ["as_completed", "wait", "async_generator", "mutation"])
async def test_common_idioms_replay_alike(app, client, url, sql, idiom):
    @app.step
    async def echo(value):
        if isinstance(value, dict):
            value["seen"].append("step")
        return value.number if isinstance(value, Customer) else value

    async def pair(customer):
        return [customer.number, await echo(customer)]

    async def numbers():
        yield 1
        yield 2

    @app.workflow
    async def flow():
        if idiom == "as_completed":
            return [await each for each in asyncio.as_completed([pair(Customer(n)) for n in range(12)])]
        if idiom == "wait":
            done, _ = await asyncio.wait([asyncio.create_task(echo(n)) for n in range(40)])
            return [await echo(task.result()) for task in done]
        if idiom == "mutation":
            await echo(mine := {"seen": []})
            return mine
        async for number in numbers():
            await echo(number)
            break
        await echo(0)
        return await asyncio.gather(pair(Customer(1)), pair(Customer(2)))

    async with Worker(app, url):
        handle = await client.start(flow())
        first = await handle.result()
    assert (await replay(client, sql, app, url, handle.id)).result == first


async def test_coroutines_that_replay_could_not_tell_apart_are_refused(app, client, url):
    async def handle(customer):
        pass

    @app.workflow
    async def flow():
        for each in asyncio.as_completed({handle(Customer(n)) for n in range(2)}):
            await each

    async with Worker(app, url):
        with pytest.raises(forkflow.ForkflowError, match="Pass as_completed a list"):
            await (await client.start(flow())).result()


async def test_a_deadline_that_passes_while_the_process_is_paused_is_still_checkpointed(app, client, url, sql):
    stay = app.step(forever)

    @app.workflow
    async def flow():
        deadline = asyncio.timeout(0.01)
        time.sleep(0.02)
        with suppress(TimeoutError):
            async with deadline:
                await stay()

    async with Worker(app, url):
        await (await client.start(flow())).result()
    assert await sql.fetchval("SELECT count(*) FROM forkflow.checkpoint WHERE status = 'TIMER'") == 1
