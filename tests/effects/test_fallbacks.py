"""A fork that tries a failed effect again mustn't pay beside the fallback that took its place."""

from contextlib import suppress

import pytest

import forkflow
from forkflow_workers import Worker


@pytest.mark.parametrize("from_step", [0, "quote"])
@pytest.mark.parametrize("in_child", [None, "card", "transfer"])
async def test_a_fork_from_before_a_fallback_is_refused(url, client, from_step, in_child):
    app = forkflow.App()
    paid = []

    @app.step
    async def quote() -> None: ...

    @app.step(once_per="invoice")
    async def card(invoice: int) -> None:
        if not paid:
            raise ConnectionRefusedError
        paid.append("card")

    @app.step(once_per="invoice")
    async def transfer(invoice: int) -> None:
        paid.append("transfer")

    @app.workflow
    async def collect(invoice: int) -> None:
        await {"card": card, "transfer": transfer}[in_child](invoice)

    @app.workflow
    async def bill() -> None:
        await quote()
        for step in card, transfer:  # so the fallback isn't in an except block
            with suppress(ConnectionError):
                await (collect if step.name == in_child else step)(42)
                break

    async with Worker(app, url):
        handle = await client.start(bill())
        await handle.result()
        with pytest.raises(forkflow.ForkRefused) as refusal:
            await client.fork(handle.id, from_step=from_step)
        assert refusal.value.reason == "compensated"
        assert [remedy.repeats_effects for remedy in refusal.value.remedies if "discard" in remedy.options] == [True]

        await (await client.fork(handle.id)).result()  # a cut after both is safe
    assert paid == ["transfer"]
