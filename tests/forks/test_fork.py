"""Forking one workflow: the safe defaults."""

import asyncio

import pytest

import forkflow
from forkflow import ForkRefused
from forkflow_workers import Worker
from tests.billing import Billing
from tests.support import ended, until
from tests.timeouts import lengthening


@pytest.fixture
async def billing(url):
    billing = Billing()
    async with Worker(billing.app, url, grace=0):
        yield billing


async def fail_at(client, billing, step, fault=ConnectionError, **options):
    billing.broken[step] = fault
    info = await ended(await client.start(billing.bill("c7"), id="bill", **options))
    assert (info.status, info.failed_step) == ("ERROR", step)
    billing.broken.clear()
    billing.runs.clear()
    return info


async def test_a_fork_reuses_the_results_before_the_failure_and_leaves_its_source_alone(client, billing, sql):
    source = await fail_at(client, billing, "charge", queue="billing", priority=3, attributes={"team": "a"})
    source_steps = await client.steps("bill")

    fork = await client.fork("bill", reason="the outage is over", by="on-call")
    assert await fork.result() == "c7 paid 20"
    assert billing.runs == {"charge": 1, "send_receipt": 1}
    assert [step.inherited for step in await fork.steps()] == [True, True, False, False]
    info = await fork.get()
    assert (info.forked_from, info.input, info.queue, info.priority) == ("bill", source.input, "billing", 3)
    assert (info.attributes, info.version, fork.version, fork.warnings) == ({"team": "a"}, "v1", "v1", ())
    assert (info.forked_by, info.fork_reason) == ("on-call", "the outage is over")

    assert vars(await client.get("bill")) == vars(source) | {"forked_to": fork.id}
    assert await client.steps("bill") == source_steps
    assert (await client.handle("bill").latest()).id == fork.id
    assert len({key for _, _, key in billing.charges}) == 1
    assert await sql.fetchval("SELECT count(*) FROM forkflow.checkpoint WHERE name = 'look_up_usage'") == 1
    assert await sql.fetchval("SELECT count(input) FROM forkflow.run") == 1


@pytest.mark.parametrize("from_step", ["generate_invoice", "the step", 1])
async def test_a_fork_on_a_new_version_reruns_from_the_chosen_step(client, billing, url, from_step):
    await fail_at(client, billing, "charge")
    fixed = Billing("v2", rate=11)
    async with Worker(fixed.app, url):
        fork = await client.fork("bill", fixed.generate_invoice if from_step == "the step" else from_step, "v2")
        assert await fork.result() == "c7 paid 22"
    assert (billing.runs, fixed.runs) == ({}, {"generate_invoice": 1, "charge": 1, "send_receipt": 1})
    assert billing.charges[0][2] != fixed.charges[0][2]


async def test_the_same_request_gives_the_same_fork_and_another_is_refused(client, billing, url):
    await fail_at(client, billing, "charge")
    billing.broken["send_receipt"] = ConnectionError
    async with forkflow.connect(url) as other:
        forks = await asyncio.gather(*(each.fork("bill", "charge") for each in (client, other) * 4))
    (first,) = {fork.id for fork in forks}
    assert (await ended(client.handle(first))).failed_step == "send_receipt"

    billing.broken.clear()
    second = await client.fork(first)
    assert await second.result() == "c7 paid 20"
    assert (await client.fork("bill", "charge", "v1", reason="again")).id == first
    for other_request in ({"from_step": 0}, {"from_step": "charge", "version": "v2"}):
        with pytest.raises(ForkRefused, match=f"latest fork is '{second.id}'") as refusal:
            await client.fork("bill", **other_request)
        assert refusal.value.reason == "already_forked"
    assert (billing.runs["charge"], await client.count()) == (1, 3)


async def test_cancelling_a_fork_that_has_not_started_withdraws_it(client, billing):
    await fail_at(client, billing, "charge")
    with pytest.warns(forkflow.NoLiveWorkerWarning, match="version 'typo'.*Live versions: v1"):
        mistake = await client.fork("bill", version="typo")
    assert await client.stranded() == [forkflow.Stranded("bill", "typo", "default", 1)]
    assert await mistake.cancel()
    assert await client.count(forkflow.Filter(status="ERROR", superseded=False)) == 1
    with pytest.raises(ForkRefused, match="withdrawn"):
        await client.fork(mistake.id)
    assert await (await client.fork("bill")).result() == "c7 paid 20"


async def test_a_live_workflow_is_forked_only_with_cancel(client, billing):
    billing.broken["generate_invoice"] = "hang"
    await client.start(billing.bill("c7"), id="bill")
    await until(lambda: billing.runs["generate_invoice"])
    billing.broken.clear()
    with pytest.raises(ForkRefused, match=r"RUNNING.\n.*cancel=True"):
        await client.fork("bill")
    assert await (await client.fork("bill", cancel=True)).result() == "c7 paid 20"
    assert (await client.get("bill")).status == "CANCELLED"
    assert billing.runs["look_up_usage"] == 1


async def test_a_refused_fork_cancels_nothing(client, billing):
    billing.broken["charge"] = "hang"
    await client.start(billing.bill("c7"), id="bill")
    await until(lambda: billing.charges)
    with pytest.raises(ForkRefused, match="isn't known whether step 'charge' took effect"):
        await client.fork("bill", cancel=True)
    assert (await client.get("bill")).status == "RUNNING"
    assert (await client.steps("bill"))[-1].status == "RUNNING"
    await client.cancel("bill", force=True)
    assert (await client.steps("bill"))[-1].status == "UNKNOWN"


async def test_an_omitted_version_is_the_sources_or_the_only_live_one(client, url):
    old = Billing(broken=["charge"])
    async with Worker(old.app, url):
        for handle in await client.start_many(old.bill(name).options(id=name) for name in "abcd"):
            await ended(handle)
        async with Worker(Billing("v2").app, url):
            assert (await client.fork("a")).version == "v1"
    with pytest.warns(forkflow.NoLiveWorkerWarning):
        assert (await client.fork("b")).version == "v1"
    async with Worker(Billing("v2").app, url):
        assert (await client.fork("c")).version == "v2"
        async with Worker(Billing("v3").app, url):
            with pytest.raises(ForkRefused, match="v2, v3"):
                await client.fork("d")
            with pytest.raises(ForkRefused, match="v2, v3"):
                await client.fork_many(forkflow.Filter(ids=["d"]))
            assert (await client.fork("c")).version == "v2"


@pytest.mark.parametrize("settlement", ["rerun", "results"])
async def test_an_unknown_outcome_must_be_settled(client, billing, settlement):
    info = await fail_at(client, billing, "charge", forkflow.OutcomeUnknown)
    assert info.error.type == "OutcomeUnknown"
    for from_step in (None, 0, "charge"):
        with pytest.raises(ForkRefused, match=r"results=.*\n.*rerun=") as refusal:
            await client.fork("bill", from_step)
        assert refusal.value.reason == "outcome_unknown"

    if settlement == "rerun":
        assert await (await client.fork("bill", rerun=["charge"])).result() == "c7 paid 20"
        assert billing.charges[0] == billing.charges[1]
    else:
        fork = await client.fork("bill", results={"charge": 19})
        assert await fork.result() == "c7 paid 19"
        assert len(billing.charges) == 1
        assert [step.supplied for step in await fork.steps()] == [False, False, True, False]
        assert (await fork.get()).fork_options["results"] == ["charge"]


async def test_a_once_step_that_times_out_is_not_retried_and_cannot_be_caught(app, client, url):
    attempts = []

    @app.step(once=True, timeout=0.02, retry=forkflow.Retry(attempts=3, delay=0))
    async def charge():
        attempts.append(1)
        if len(attempts) == 1:
            raise ConnectionError("its own exception is a known failure")
        await asyncio.Event().wait()

    @app.workflow
    async def flow():
        try:
            await charge()
        except Exception:
            await charge()

    async with Worker(app, url):
        info = await ended(await client.start(flow()))
    assert (info.error.type, info.error.cause.type, len(attempts)) == ("OutcomeUnknown", "StepTimeout", 2)


async def test_a_supplied_result_is_checked_before_it_is_used(client, billing):
    await fail_at(client, billing, "charge")
    wrong = await ended(await client.fork("bill", results={"charge": "plenty"}))
    assert "result is a str, where the annotation says int" in wrong.error.message
    assert billing.runs == {}
    assert await (await client.fork(wrong.id, results={"charge": 20})).result() == "c7 paid 20"


async def test_a_once_success_survives_any_cut_until_rerun_repeats_it_under_a_new_key(client, billing):
    await fail_at(client, billing, "send_receipt")
    everything = await client.fork("bill", 0)
    assert await everything.result() == "c7 paid 20"
    assert billing.runs == {"look_up_usage": 1, "generate_invoice": 1, "send_receipt": 1}

    before_the_cut = await client.fork(everything.id, "send_receipt", rerun="charge")
    await before_the_cut.result()
    assert len(billing.charges) == 1

    billing.broken["charge"] = ConnectionError
    repeated = await ended(await client.fork(before_the_cut.id, "charge", rerun="charge"))
    billing.broken.clear()
    await (await client.fork(repeated.id)).result()
    first, second, third = (key for _, _, key in billing.charges)
    assert first != second == third


@pytest.mark.parametrize(
    ("say_so", "receipt", "charged"),
    [
        ({"rerun": ["charge"]}, "c7 paid 22", [22]),
        ({"allow_new": ["charge"]}, "c7 paid 22", [22]),
        ({"results": {"charge": 21}}, "c7 paid 21", []),
    ],
)
async def test_a_once_success_with_changed_arguments_needs_a_say_so(client, billing, url, say_so, receipt, charged):
    await fail_at(client, billing, "send_receipt")
    fixed = Billing("v2", rate=11)
    async with Worker(fixed.app, url):
        stopped = await ended(await client.fork("bill", "generate_invoice", "v2"))
        assert (stopped.error.type, stopped.failed_step) == ("ReplayMismatch", "charge")
        stopped = await ended(await client.fork(stopped.id, "charge", trust_checkpoints=True))
        assert (stopped.error.type, fixed.charges) == ("ReplayMismatch", [])
        settled = await client.fork(stopped.id, **say_so)
        assert await settled.result() == receipt
        assert await (await client.fork(settled.id, "send_receipt")).result() == receipt
    assert [amount for _, amount, _ in fixed.charges] == charged


async def test_input_corrects_the_parameters_that_it_names(client, billing):
    await fail_at(client, billing, "generate_invoice")
    stale = await ended(await client.fork("bill", input={"country": "DE"}))
    assert (stale.input, stale.error.type) == ({"customer": "c7", "country": "DE"}, "ReplayMismatch")
    fork = await client.fork(stale.id, "look_up_usage")
    await fork.result()
    assert (await fork.steps())[0].result["country"] == "DE"


async def test_a_branch_supersedes_nothing_and_stops_before_a_once_step(client, billing):
    await fail_at(client, billing, "charge")
    branches = [await ended(await client.fork("bill", "generate_invoice", branch=True)) for _ in range(2)]
    branches.append(await ended(await client.fork(branches[0].id)))
    assert {(info.status, info.is_branch) for info in branches} == {("CANCELLED", True)}
    assert "stopped before step 'charge'" in branches[0].error.message
    assert billing.runs == {"generate_invoice": 2}
    assert (await client.get("bill")).forked_to is None
    progress = await (await client.fork_many(forkflow.Filter(status=["ERROR", "CANCELLED"]))).finished()
    assert (progress.succeeded, progress.skipped) == (1, {"branch": 2, "already_forked": 1})


async def test_a_fork_gets_a_fresh_deadline(client, billing):
    for seconds in lengthening(0.5):
        billing.broken["send_receipt"] = "hang"
        source = await ended(await client.start(billing.bill("c7"), timeout=seconds))
        billing.broken.clear()
        billing.runs.clear()
        if source.failed_step == "send_receipt":
            fork = await ended(await client.fork(source.id, "send_receipt"))
            if fork.status == "SUCCESS":
                break
    assert billing.runs == {"send_receipt": 1}


async def test_bad_requests_name_their_cause_and_fork_nothing(client, billing):
    await fail_at(client, billing, "charge")
    for id, options, complaint in [
        ("nobody", {}, "no workflow with the id 'nobody'"),
        (7, {}, "id must be a string"),
        ("bill", {"from_step": "chrage"}, "never reached a step named 'chrage'. Did you mean 'charge'"),
        ("bill", {"from_step": "send_receipt"}, "never reached"),
        ("bill", {"from_step": 3}, "no step at position 3"),
        ("bill", {"from_step": -1}, "from 0"),
        ("bill", {"from_step": True}, "whole number"),
        ("bill", {"version": ""}, "1 to 255 characters"),
        ("bill", {"results": {"send_receipt": "x"}}, "never reached"),
        ("bill", {"results": {"charge": object()}}, "can't be stored"),
        ("bill", {"results": [1]}, "must be a mapping"),
        ("bill", {"results": {"charge": 1}, "rerun": ["charge"]}, "Choose one"),
        ("bill", {"every_call": True}, "Every call of which step"),
        ("bill", {"branch": True, "cancel": True}, "can't be combined"),
        ("bill", {"re_run": ["charge"]}, "Did you mean 'rerun'"),
    ]:
        with pytest.raises(forkflow.ForkflowError, match=complaint):
            await client.fork(id, **options)
    assert await client.count() == 1


async def test_a_mistyped_parameter_can_be_removed_again(client, billing):
    await fail_at(client, billing, "charge")
    mistake = await ended(await client.fork("bill", input={"contry": "DE"}))
    assert "Did you mean 'country'" in mistake.error.message
    assert await (await client.fork(mistake.id, input={"contry": ...})).result() == "c7 paid 20"


async def test_the_longest_id_keeps_its_idempotency_key(client, billing):
    billing.broken["charge"] = ConnectionError
    await ended(await client.start(billing.bill("c7"), id="x" * 255))
    await ended(await client.fork("x" * 255))
    assert billing.charges[0] == billing.charges[1]
