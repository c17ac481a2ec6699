"""A `once` step that calls others answers for them."""

import asyncio
from contextlib import suppress

import pytest

from forkflow import NotApplied, Retry
from forkflow_workers import Worker
from tests.effects.shop import Declined, stop_of
from tests.support import ended, forever


@pytest.mark.parametrize(
    ("inner_error", "outer_error", "attempts", "stop"),
    [
        (None, Declined, 1, "OutcomeUnknown"),  # the inner step is still under way
        (None, NotApplied, 1, "OutcomeUnknown"),
        (TimeoutError, Declined, 1, "OutcomeUnknown"),
        (TimeoutError, NotApplied, 2, "NotApplied"),
        (Declined, Declined, 2, "Declined"),
    ],
)
async def test_it_runs_again_only_if_they_failed(app, client, url, inner_error, outer_error, attempts, stop):
    tasks = []

    @app.step(once=True)
    async def charge():
        if inner_error:
            raise inner_error
        await forever()

    @app.step(once=True, retry=Retry(2, delay=0))
    async def pay():
        tasks.append(asyncio.create_task(charge()))
        if inner_error:
            with suppress(inner_error):
                await tasks[-1]
        raise outer_error

    @app.workflow
    async def order():
        await pay()

    async with Worker(app, url):
        info = await ended(await client.start(order()))
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    assert (len(tasks), stop_of(info)) == (attempts, stop)
