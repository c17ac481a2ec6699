"""Real libraries in a `once` step, against a provider that charges and then lets them down."""

import asyncio
from contextlib import ExitStack

import pytest

from forkflow import ForkRefused, Retry
from forkflow_workers import Worker
from tests.effects.callers import CALLERS, Endpoint
from tests.effects.provider import Provider
from tests.effects.shop import result_of, stop_of
from tests.effects.test_doubt import call
from tests.support import ended
from tests.timeouts import lengthening


class Providers(dict):
    def __init__(self, stack):
        self._stack = stack

    def renew(self, library, *script):
        self[library] = self._stack.enter_context(Provider(CALLERS[library].protocol, *script))
        return self[library]


@pytest.fixture
def providers():
    with ExitStack() as stack:
        yield Providers(stack)


async def order_with_each(app, client, url, providers, *script):
    @app.step(once=True, retry=Retry(3, delay=0))
    async def charge(library):
        provider = providers[library]
        if script[0] != "hang" or provider.charges:
            return await call(CALLERS[library].charge, Endpoint(provider.port))
        for timeout in lengthening(1):
            try:
                return await call(CALLERS[library].charge, Endpoint(provider.port, timeout))
            except Exception:
                if provider.charges:
                    raise
            provider = providers.renew(library, *script)  # it timed out too soon, and that charge may yet arrive
        return None

    @app.workflow
    async def order(library):
        return await charge(library)

    for library in CALLERS:
        providers.renew(library, *script)
    async with Worker(app, url):
        return await asyncio.gather(
            *map(ended, await client.start_many(order(name).options(id=name) for name in CALLERS))
        )


def charges(providers):
    return {name: provider.charges for name, provider in providers.items()}


@pytest.mark.parametrize("behaviour", ["hang", "reset", "rubbish"])
async def test_a_lost_reply_is_charged_once_through_retries_and_forks(app, client, url, providers, behaviour):
    infos = await order_with_each(app, client, url, providers, behaviour, "accept")
    assert {info.id: stop_of(info) for info in infos} == dict.fromkeys(CALLERS, "OutcomeUnknown")
    async with Worker(app, url):
        for name in CALLERS:
            with pytest.raises(ForkRefused, match="isn't known whether"):
                await client.fork(name)
            assert result_of(await ended(await client.fork(name, results={"charge": 1250}))) == 1250
    assert charges(providers) == dict.fromkeys(CALLERS, 1)


async def test_a_refused_charge_is_retried_with_no_operator(app, client, url, providers):
    infos = await order_with_each(app, client, url, providers, "decline", "accept")
    assert {info.id: result_of(info) for info in infos} == dict.fromkeys(CALLERS, 1250)
    assert charges(providers) == dict.fromkeys(CALLERS, 1)
