"""Triage, plans and lineage: looking before forking."""

import asyncio

import pytest

import forkflow
from forkflow import Filter, StepPlan
from forkflow.values.causes import pattern_of
from forkflow_workers import Worker
from tests.billing import Billing
from tests.recovery.test_recovery import FAILED, run_customers
from tests.replay.test_children import Family, settle
from tests.support import ended, until


@pytest.mark.parametrize(
    ("message", "pattern"),
    [
        ("503 from pay-7 for c42 at 12:30:05, 1,234.50 due.", "<n> from <id> for <id> at <n>, <n> due."),
        ("no card for jo@example.com (3fa85f64-5717-4562-b3fc-2c963f66afa6)", "no card for <id> (<id>)"),
        ("missing key 'amount'", "missing key 'amount'"),
    ],
)
def test_ids_and_numbers_are_folded(message, pattern):
    assert pattern_of(message) == pattern


async def test_failures_are_grouped_by_cause_and_each_filter_selects_its_group(client, url):
    billing = Billing(broken=[("charge", f"c{n}") for n in range(12)] + [("send_receipt", "c20"), ("charge", "c29")])
    billing.broken |= {("charge", f"c{n}"): ValueError for n in range(12, 16)}
    await run_customers(client, url, billing, 30)
    billing.broken = {"charge": ConnectionError, ("send_receipt", "c20"): "hang"}
    async with Worker(billing.app, url, grace=0), Worker(Billing("v2", broken=["charge"]).app, url):
        await ended(await client.fork("c29", version="v2"))
        await ended(await client.fork("c0", 0, branch=True))
        cancelled = await client.fork("c20")
        await until(lambda: billing.runs["send_receipt"])
        await cancelled.cancel(force=True)

    groups = await client.failures()
    assert [(g.count, g.workflow, g.version, g.failed_step, g.error, g.pattern) for g in groups] == [
        (12, "bill", "v1", "charge", "ConnectionError", "charge is down for <id>"),
        (4, "bill", "v1", "charge", "ValueError", "charge is down for <id>"),
        (1, "bill", "v2", "charge", "ConnectionError", "charge is down for <id>"),
        (1, "bill", "v1", "send_receipt", "ConnectionError", "send_receipt is down for <id>"),
    ]
    for group in groups:
        members = [info async for info in client.list(group.filter)]
        times = [info.finished_at for info in members]
        assert (len(members), min(times), max(times)) == (group.count, group.first_seen, group.last_seen)
        assert group.sample_ids and set(group.sample_ids) <= {info.id for info in members}
    (narrowed,) = await client.failures(Filter(ids=["c1", "c2", "c25"]))
    assert narrowed.count == await client.count(narrowed.filter) == 2

    for group in groups:
        assert (await (await client.fork_many(group.filter)).enqueued()).forked == group.count
    assert await client.failures() == []


async def test_a_plan_changes_nothing_and_agrees_with_the_recovery(client, url, sql, monkeypatch):
    monkeypatch.setattr("forkflow.recovery.creating.CHUNK_SIZE", 7)
    billing = Billing(
        broken=[("charge", f"c{n}") for n in range(10)] + [("send_receipt", "c10"), ("look_up_usage", "c11")]
    )
    billing.broken["charge", "c12"] = forkflow.OutcomeUnknown
    await run_customers(client, url, billing, 20)
    arguments = (Filter(workflow="bill"), "generate_invoice", "v2")

    unchecked = await client.plan_fork(*arguments)
    assert (unchecked.replay_checked, unchecked.replayed) == (False, 0)
    assert any("Replay wasn't checked" in warning for warning in unchecked.warnings)

    fixed = Billing("v2")
    async with Worker(fixed.app, url):
        plan = await client.plan_fork(*arguments, replay="all")
        assert (fixed.runs, await client.count()) == ({}, 20)
        assert await sql.fetchval("SELECT count(*) FROM forkflow.fork_request") == 0
        assert 3 <= (await client.plan_fork(*arguments, replay=3)).replayed <= 5
        progress = await (await client.fork_many(*arguments)).finished()
    assert (plan.replay_checked, plan.replayed, plan.problems, plan.versions) == (True, 11, [], {"bill": ["v2"]})
    assert (plan.selected, plan.forked, plan.skipped) == (progress.selected, progress.forked, progress.skipped)
    assert plan.skipped == {"not_failed": 7, "step_not_reached": 1, "outcome_unknown": 1} == unchecked.skipped
    assert plan.remedies["outcome_unknown"][1].options["rerun_doubts"] == ["charge"]
    assert (
        plan.steps
        == unchecked.steps
        == {
            "look_up_usage": StepPlan(reused=11),
            "generate_invoice": StepPlan(rerun=11),
            "charge": StepPlan(reused=1),
            "send_receipt": StepPlan(),
        }
    )
    assert (fixed.runs["look_up_usage"], fixed.runs["generate_invoice"], fixed.runs["charge"]) == (0, 11, 10)


@pytest.mark.parametrize(
    ("change", "step", "error"),
    [
        ("none", None, None),
        ("parallel", None, None),
        ("arguments", "look_up_usage", "ReplayMismatch"),
        ("renamed", "look_up_usage", "ReplayMismatch"),
        ("bug", None, "KeyError"),
        ("supplied", "charge", "UnloadableValue"),
        ("input", None, "InvalidArgument"),
    ],
)
async def test_a_plan_lists_what_does_not_fit_the_new_code_and_runs_no_step(client, url, change, step, error):
    await run_customers(client, url, Billing(broken=["charge"]), 3)
    app, runs = forkflow.App(version="v2"), []

    @app.step(name="find_usage" if change == "renamed" else "look_up_usage")
    async def look_up_usage(customer, country):
        runs.append(1)

    @app.step
    async def generate_invoice(usage):
        runs.append(1)

    @app.step
    async def charge(invoice) -> int:
        runs.append(1)

    @app.workflow
    async def bill(customer, country="US"):
        usage = await look_up_usage(customer, "DE" if change == "arguments" else country)
        invoice = await generate_invoice(usage)
        if change == "parallel":
            await asyncio.gather(charge(invoice), asyncio.sleep(60), forkflow.receive("x"), bill("child"))
        await charge(invoice["total"] if change == "bug" else invoice)

    every = [f"c{n}" for n in range(3)]
    options = {
        "supplied": {"results": {id: {"charge": "lots"} for id in every}},
        "input": {"input": {id: {"contry": "DE"} for id in every}},
    }.get(change, {})
    async with Worker(app, url):
        plan = await client.plan_fork(FAILED, **options)
    assert (plan.replay_checked, runs, await client.count()) == (True, [], 3)
    problems = [(problem.step, problem.error, problem.count, problem.sample_ids) for problem in plan.problems]
    assert problems == ([(step, error, 3, every)] if error else [])


@pytest.mark.parametrize(("workflow", "forked", "descendants"), [("grandparent", 4, 8), (None, 12, 0)])
async def test_a_plan_counts_the_descendants_that_would_be_repaired(
    client, url, monkeypatch, workflow, forked, descendants
):
    monkeypatch.setattr("forkflow.recovery.creating.CHUNK_SIZE", 3)
    family = Family()
    family.faults = {"b": ValueError("declined")}
    async with Worker(family.app, url):
        await client.start_many(family.grandparent() for _ in range(4))
        await settle(client)
        family.faults.clear()
        plan = await client.plan_fork(Filter(workflow=workflow, status="ERROR"))
        recovery = await client.fork_many(Filter(workflow=workflow, status="ERROR"))
        assert (await recovery.finished()).succeeded == plan.forked == forked
    assert (plan.descendants, plan.problems, plan.steps["prepare"]) == (descendants, [], StepPlan(reused=4))
    assert await client.count(Filter(forked_in=recovery.id)) == 12


async def test_a_lineage_is_listed_and_a_fork_is_compared_with_its_source(client, url):
    await run_customers(client, url, Billing(broken=["charge"]), 1)
    async with Worker(Billing("v2", rate=11).app, url):
        branch = await client.fork("c0", 0, branch=True)
        await ended(branch)  # or it might borrow the fork's charge
        await ended(fork := await client.fork("c0", "generate_invoice"))
    assert [info.id for info in await client.lineage(fork.id)] == ["c0", branch.id, fork.id]
    assert [(each.name, each.change) for each in await client.compare(fork.id)] == [
        ("look_up_usage", "reused"),
        ("generate_invoice", "changed"),
        ("charge", "changed"),
        ("send_receipt", "new"),
    ]
    assert [each.change for each in await client.compare(branch.id)] == ["same", "changed", "missing"]
    with pytest.raises(forkflow.InvalidArgument, match="isn't a fork"):
        await client.compare("c0")
