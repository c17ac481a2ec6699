"""A replay makes the calls that it recorded, or nothing new runs."""

import asyncio
from uuid import UUID, uuid4

import pydantic
import pytest

import forkflow
from tests.effects.shop import result_of, shop_fixture, stop_of  # noqa: F401
from tests.support import ended, until


async def start_waiting(shop):
    handle = await shop.client.start(shop.order(), id="order")

    async def is_receiving():
        return any(step.kind == "receive" for step in await handle.steps())

    await until(is_receiving)
    return handle


async def across_a_deploy(shop, old, new):
    async with shop.deploy(old):
        handle = await start_waiting(shop)
    async with shop.deploy(new):
        await handle.send("go")
        return await ended(handle)


@pytest.mark.parametrize(("first", "other"), [("charge", "note"), ("note", "charge"), ("charge", None)])
async def test_a_branch_that_changed_while_it_waited_does_not_also_run(shop, first, other):
    def taking(step):
        async def order():
            if step:
                await getattr(shop, step)("ann")
            await forkflow.receive("go")

        return order

    info = await across_a_deploy(shop, taking(first), taking(other))
    assert stop_of(info) == "ReplayMismatch" and repr(first) in info.error.message
    assert shop.charges + shop.notes == ["ann"]
    async with shop.deploy(taking(first)):
        assert any(not each.options for each in info.error.remedies)
        result_of(await shop.fork())
    assert shop.charges + shop.notes == ["ann"]


@pytest.mark.parametrize(("remedy", "notes"), [("from_step", ["old", "new"]), ("trust_checkpoints", ["old"])])
async def test_a_plain_steps_changed_argument_is_named_and_each_remedy_works(shop, remedy, notes):
    def noting(text):
        async def order():
            noted = await shop.note(text)
            await shop.ship()
            return noted

        return order

    await shop.fail(noting("old"))
    async with shop.deploy(noting("new")):
        info = await shop.fork()
        assert "another 'text'" in info.error.message
        assert result_of(await shop.follow(info.error, remedy)) == notes[-1]
    assert shop.notes == notes


async def test_an_old_worker_gives_back_a_workflow_that_took_a_patch(shop, caplog):
    async def old():
        await shop.charge("old way")
        await forkflow.receive("go")

    async def new():
        await shop.charge("new way" if await forkflow.patched("gateway") else "old way")
        await forkflow.receive("go")

    async with shop.deploy(new):
        handle = await start_waiting(shop)
    async with shop.deploy(old):
        await handle.send("go")
        await until(lambda: "patch='gateway'" in caplog.text, timeout=10)
    assert (await handle.get()).finished_at is None
    async with shop.deploy(new):
        result_of(await ended(handle))
    assert shop.charges == ["new way"]


async def test_code_that_knows_a_patch_stops_at_a_mismatch_and_waits_for_no_other_worker(shop):
    async def order():
        if shop.notes:
            await shop.note("unguarded")
        await forkflow.patched("gateway")
        await shop.note("first")
        await forkflow.receive("go")

    async with shop.deploy(order):
        handle = await start_waiting(shop)
    async with shop.worker():
        await handle.send("go")
        assert stop_of(await ended(handle)) == "ReplayMismatch"


async def test_a_fork_remembers_a_timeout_that_another_task_acted_on(shop):
    refused = asyncio.Event()

    async def decide():
        approval = asyncio.ensure_future(forkflow.receive("approval"))
        done, _ = await asyncio.wait([approval], timeout=0.05)
        await shop.note("accepted" if done else "refused")
        approval.cancel()

    async def sibling():
        await hold()
        await shop.ship()

    async def order():
        await asyncio.gather(decide(), sibling())

    @shop.write(order).step
    async def hold():
        await refused.wait()

    async def has_refused():
        return any(step.result == "refused" for step in await handle.steps())

    async with shop.worker():
        handle = await shop.client.start(shop.order(), id="order")
        await until(has_refused)
        refused.set()
        assert stop_of(await ended(handle)) == "ValueError"
        shop.is_broken = False
        await handle.send("approval")
        result_of(await shop.fork())
    assert shop.notes == ["refused"]


@pytest.mark.parametrize("once", [False, True])
async def test_a_model_may_gain_a_field_with_a_random_default(shop, once):
    class Cart(pydantic.BaseModel):
        customer: str

    class TracedCart(Cart):
        trace: UUID = pydantic.Field(default_factory=uuid4)

    def release(model):
        model = pydantic.create_model("Cart", __base__=model)

        async def order():
            receipt = await bill(await load())
            await forkflow.receive("go")
            return receipt

        app = shop.write(order)

        @app.step
        async def load() -> model:
            return model(customer="ann")

        @app.step(once=once)
        async def bill(cart: model):
            return await shop.take(cart.customer)

        return shop.worker()

    async with release(Cart):
        handle = await start_waiting(shop)
    async with release(TracedCart):
        await handle.send("go")
        assert result_of(await ended(handle)) == "ann-1"
