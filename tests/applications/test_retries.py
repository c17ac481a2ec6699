"""RetryAfter, and Retry's `when` and `jitter`."""

from datetime import timedelta

import pytest

import forkflow
from forkflow import InvalidArgument, Retry, RetryAfter
from forkflow_workers import Worker
from forkflow_workers.testing import Environment
from tests.support import ended


@pytest.mark.parametrize("encrypted", [False, True])
async def test_the_delay_that_a_step_asks_for_survives_a_restart(app, direct_url, monkeypatch, encrypted):
    if encrypted:
        monkeypatch.setenv("FORKFLOW_KEYS", forkflow.new_key())
        monkeypatch.setenv("FORKFLOW_ENCRYPT", "all")
    keys = []

    @app.step(once=True, retry=Retry(2, delay=0, max_delay=1, when=lambda error: False))
    async def charge():
        keys.append(forkflow.current().idempotency_key)
        if len(keys) == 1:
            raise RetryAfter(timedelta(hours=5))

    @app.workflow
    async def bill():
        await charge()

    async with Environment(direct_url, app) as env:
        handle = await env.client.start(bill())
        await env.skip(timedelta(hours=3))
        await env.deploy(app)
        await env.skip(timedelta(hours=1.9))
        assert len(keys) == 1
        await env.skip(timedelta(hours=0.2))
        assert (await handle.get()).status == "SUCCESS"
    assert keys == keys[:1] * 2


class Refused(Exception):
    pass


def after_a_timeout():
    try:
        raise TimeoutError
    except TimeoutError:
        raise RetryAfter(0) from None


def raising(error):
    def fail():
        raise error

    return fail


@pytest.mark.parametrize(
    ("options", "fail", "attempts", "error"),
    [
        ({}, raising(RetryAfter(-1)), 3, "RetryAfter"),
        ({"retry": Retry(1)}, raising(RetryAfter(0)), 1, "RetryAfter"),
        ({"retry": Retry(4, delay=0, when=lambda error: error.args[0] == 429)}, raising(Refused(429)), 4, "Refused"),
        ({"retry": Retry(4, delay=0, when=lambda error: error.args[0] == 429)}, raising(Refused(402)), 1, "Refused"),
        ({"retry": Retry(4, delay=0, when=lambda error: error.missing)}, raising(Refused()), 1, "Refused"),
        (
            {"retry": Retry(4, delay=0, when=lambda error: True), "once": True},
            raising(TimeoutError()),
            1,
            "OutcomeUnknown",
        ),
        ({"retry": Retry(4), "once": True}, after_a_timeout, 1, "OutcomeUnknown"),
    ],
)
async def test_which_attempts_are_made(app, client, url, options, fail, attempts, error):
    made = []

    @app.step(**options)
    async def call():
        made.append(1)
        fail()

    @app.workflow
    async def job():
        await call()

    async with Worker(app, url):
        info = await ended(await client.start(job()))
    assert (len(made), info.error.type) == (attempts, error)


def test_jitter_never_passes_max_delay_nor_comes_before_what_was_asked():
    retry = Retry(delay=100, max_delay=100, jitter=0.5)
    pauses = [retry.pause_after(3, None, str(seed)) for seed in range(100)]
    assert 50 <= min(pauses) < 60 < 90 < max(pauses) <= 100
    assert pauses[7] == retry.pause_after(3, None, "7")
    asked = ExceptionGroup("", [RetryAfter(10), RetryAfter(1000)])
    pauses = [retry.pause_after(3, asked, str(seed)) for seed in range(100)]
    assert 1000 <= min(pauses) < 1400 < max(pauses) <= 1500


async def always(error):
    return True


@pytest.mark.parametrize("options", [{"jitter": 5}, {"jitter": "1"}, {"when": ValueError}, {"when": always}])
def test_bad_options_are_refused(options):
    with pytest.raises(InvalidArgument, match=f"Retry's {next(iter(options))}"):
        Retry(**options)
