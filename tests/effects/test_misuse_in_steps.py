"""Forkflow's own complaint, raised in a `once` step after its work, proves nothing about that work."""

import pytest

import forkflow
from forkflow.model.doubt import leaves_doubt
from forkflow_workers import Worker


async def test_a_misuse_after_the_charge_is_not_retried(app, client, url):
    charges = []

    @app.step(once=True, retry=forkflow.Retry(2, delay=0))
    async def charge():
        charges.append(1)
        await forkflow.sleep(1)

    @app.workflow
    async def bill():
        await charge()

    async with Worker(app, url):
        handle = await client.start(bill())
        with pytest.raises(forkflow.OutcomeUnknown, match="not inside a step"):
            await handle.result()
        with pytest.raises(forkflow.ForkRefused):
            await client.fork(handle.id)
    assert charges == [1]


def test_only_the_errors_that_are_refusals_leave_no_doubt():
    for slip in (forkflow.DefinitionError, forkflow.LimitExceeded, forkflow.MissingKey, forkflow.InvalidArgument):
        assert leaves_doubt(slip("x"))
    for refusal in (forkflow.NonRetryableError("x"), forkflow.IdConflict("x"), forkflow.RetryAfter(1)):
        assert not leaves_doubt(refusal)
