"""leaves_doubt on the errors of providers' SDKs, which read the reply themselves and retry by default."""

from functools import partial

import anthropic
import httpx2
import openai
import pytest
import stripe
from starlette.exceptions import HTTPException

from forkflow.model.doubt import leaves_doubt
from tests.effects.callers import Caller
from tests.effects.provider import HOST, REPLIES
from tests.effects.test_doubt import CHARGED_AND_IN_DOUBT, NEITHER, outcomes


@pytest.mark.parametrize(("status", "expected"), [(500, True), (503, True), (408, True), (402, False), (429, False)])
def test_it_is_judged_by_its_http_status(status, expected):
    class OurError(Exception):
        status_code = status

    assert leaves_doubt(HTTPException(status)) is expected
    assert not leaves_doubt(HTTPException(status), not_applied=(HTTPException,))
    assert not leaves_doubt(OurError())


def with_httpx2(to):
    httpx2.post(to.url, verify=to.tls, trust_env=False).raise_for_status()


def with_stripe(retries, to):
    client = stripe.StripeClient("sk_test_dummy", base_addresses={"api": to.url}, max_network_retries=retries)
    client.v1.charges.create({"amount": 1250})


def with_sdk(client_class, retries, to):
    with httpx2.Client(verify=to.tls, trust_env=False) as http:
        client_class(api_key="dummy", base_url=to.url, http_client=http, max_retries=retries).post("/", cast_to=object)


def sdks(retries):
    return {
        "stripe": Caller("http", partial(with_stripe, retries)),
        "openai": Caller("http", partial(with_sdk, openai.OpenAI, retries)),
        "anthropic": Caller("http", partial(with_sdk, anthropic.Anthropic, retries)),
    }


SDKS = sdks(retries=1)
ALL = SDKS | {"httpx2": Caller("http", with_httpx2)}


@pytest.fixture
def like_stripe(monkeypatch):
    """Refusals have a body that Stripe's SDK understands, and no SDK pauses before it retries."""
    body = b'{"error": {"type": "invalid_request_error", "message": "No"}}'
    for behaviour, status in [("decline", 402), ("conflict", 409)]:
        reply = b"HTTP/1.1 %d No\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body)
        monkeypatch.setitem(REPLIES["http"], behaviour, reply)
    monkeypatch.setenv("no_proxy", HOST)
    monkeypatch.setattr(stripe.HTTPClient, "INITIAL_DELAY", 0)
    for sdk in ("openai", "anthropic"):
        monkeypatch.setattr(f"{sdk}._base_client.INITIAL_RETRY_DELAY", 0)


@pytest.mark.parametrize("script", [("close",), ("rubbish",), ("short body",), ("close", "conflict")], ids=str)
def test_a_lost_reply_leaves_doubt(like_stripe, script):
    assert outcomes(ALL, *script) == dict.fromkeys(ALL, CHARGED_AND_IN_DOUBT)


def test_a_redirect_that_is_not_followed_leaves_doubt(like_stripe):
    callers = {name: caller for name, caller in ALL.items() if name != "stripe"}
    assert outcomes(callers, "redirect") == dict.fromkeys(callers, CHARGED_AND_IN_DOUBT)


def test_a_refusal_leaves_no_doubt(like_stripe):
    assert outcomes(ALL, "decline") == dict.fromkeys(ALL, NEITHER)


def test_a_refused_connection_leaves_doubt_only_if_the_sdk_has_retried(like_stripe):
    assert outcomes(SDKS, "close", "refuse") == dict.fromkeys(SDKS, CHARGED_AND_IN_DOUBT)
    single_tries = sdks(retries=0) | {"httpx2": ALL["httpx2"]}
    assert outcomes(single_tries, "refuse") == dict.fromkeys(single_tries, NEITHER)
