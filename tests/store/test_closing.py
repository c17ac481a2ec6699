"""Closing ends, at whatever moment it comes and whatever becomes of a cancellation."""

import asyncio
from contextlib import suppress

import pytest

import forkflow
from forkflow.store.hints import Hint, Hints
from forkflow.store.server import Server
from forkflow_workers import Worker
from forkflow_workers.services.declarations import Declarations
from forkflow_workers.services.lease import Lease
from tests.support import forever, until

TURNS = range(12)  # of the event loop, enough to get from the look-up of a host to its socket


async def let_pass(turns):
    for _ in range(turns):
        await asyncio.sleep(0)


async def lose_a_cancellation():
    with suppress(asyncio.CancelledError):
        await forever()


async def test_connecting_can_be_cancelled_at_every_turn(url):
    server = await Server.find(url, "forkflow")
    for turns in TURNS:
        connecting = asyncio.create_task(server.connect())
        await let_pass(turns)
        was_under_way = connecting.cancel()
        await asyncio.wait([connecting])
        if not connecting.cancelled():
            connecting.result().terminate()
        assert connecting.cancelled() == was_under_way, f"after {turns} turns"


async def test_a_client_closes_while_its_listener_connects(direct_url):
    for turns in TURNS:
        async with asyncio.timeout(30), forkflow.connect(direct_url) as client:
            hints = client._database.hints
            hints.alarm(Hint.WORK)
            await let_pass(turns)
        assert hints._listener.cancelled()


@pytest.mark.parametrize("gives_in", [True, False])
async def test_a_client_closes_though_its_listener_loses_cancellations(direct_url, monkeypatch, gives_in):
    async def listen(_):
        await lose_a_cancellation()
        while not gives_in:
            await lose_a_cancellation()
        await forever()

    monkeypatch.setattr(Hints, "_listen", listen)
    async with forkflow.connect(direct_url) as client:
        hints = client._database.hints
        hints.alarm(Hint.WORK)
        await let_pass(1)
    was_ended, gives_in, expected = hints._listener.done(), True, gives_in
    assert was_ended == expected
    await until(lambda: not hints._listener.cancel())


async def test_a_stopped_worker_gives_up_a_lease_whose_renewal_loses_a_cancellation(app, client, url, monkeypatch):
    renew_forever = Lease._renew_forever

    async def renew(lease):
        with suppress(asyncio.CancelledError):
            await renew_forever(lease)
        await renew_forever(lease)

    monkeypatch.setattr(Lease, "_renew_forever", renew)
    app.workflow(asyncio.sleep)
    async with Worker(app, url, lease=2):
        pass

    async def has_left():
        return not await client.workers()

    await until(has_left)


async def test_a_worker_whose_start_is_cancelled_stops_though_the_cancellation_is_lost(app, url, monkeypatch):
    is_starting = asyncio.Event()

    async def introduce(_):
        is_starting.set()
        await lose_a_cancellation()

    monkeypatch.setattr(Declarations, "introduce", introduce)
    app.workflow(asyncio.sleep)
    entering = asyncio.create_task(Worker(app, url).__aenter__())
    await is_starting.wait()
    entering.cancel()
    await until(entering.done)
    assert entering.cancelled()
